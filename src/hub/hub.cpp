#include "baton/hub/hub.h"

#include <algorithm>

#include "baton/base/file.h"
#include "baton/base/log.h"
#include "baton/hub/weight_files.h"
#include "baton/net/download.h"
#include "baton/tokenizer/files.h"

#include "hub_cache.h"
#include "progress_bar.h"

namespace baton::hub {
namespace {

namespace fs = std::filesystem;

// Besides the tokenizer's own file.
constexpr auto kOptionalFiles = std::to_array<std::string_view>(
    {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json",
     "params.json", "generation_config.json", "chat_template.jinja", "chat_template.json",
     "processor_config.json", "additional_chat_templates/default.jinja",
     "additional_chat_templates/tool_use.jinja", "encoding/encoding_dsv4.py"});

// These become parts of a URL and of a path.
bool is_safe_path_segment(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && !name.starts_with('.') && std::ranges::all_of(name, allowed);
}

// If we may not look, the download that follows says so.
bool is_cached(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// One revision of one model, and our copy of it. What the Hub's own cache has is taken from there.
class Snapshot {
 public:
  explicit Snapshot(const ModelSource& source)
      : id_(source.path),
        revision_(source.revision.value_or("main")),
        dir_(cache_dir() / "models" / id_ / revision_),
        theirs_(CachedCommit::find(id_, revision_)) {}

  bool has_text() const { return is_cached(marker_of("tokenizer")); }

  fs::path locate(Files files) const {
    const bool with_weights = files == Files::text_and_weights;
    if (has_text() && (!with_weights || has_weights())) return dir_;
    const bool theirs_will_do = theirs_ && is_usable(*theirs_, with_weights);
    if (is_offline()) {
      if (theirs_will_do) return theirs_->dir();
      throw_invalid(
          "HF_HUB_OFFLINE is set, and {} is no folder here; its {} at the revision {} must be in "
          "the Hub's cache ({}) or in ours ({})",
          id_, with_weights ? "tokenizer and weights" : "tokenizer", revision_,
          hub_cache_dir().empty() ? "set HF_HOME" : hub_cache_dir().string(), cache_dir().string());
    }
    const Result<> fetched = catching([&] {
      if (!has_text()) fetch_text();
      if (with_weights) fetch_weights();
    });
    if (fetched) return dir_;
    if (!theirs_will_do) throw Failure(fetched.error());
    log::warning("using {} as it is in {}: {}", id_, theirs_->dir().string(),
                 fetched.error().message);
    return theirs_->dir();
  }

 private:
  fs::path marker_of(std::string_view part) const {
    return dir_ / fmt::format(".{}-complete", part);
  }

  static bool is_usable(const CachedCommit& cached, bool with_weights) {
    const auto has = [&](std::string_view name) { return cached.has(name); };
    return std::ranges::any_of(tokenizer::kTokenizerFiles, has) &&
           (!with_weights || std::ranges::all_of(weight_files(cached.dir()), has));
  }

  // They may be links into the Hub's cache, which its owner can empty.
  bool has_weights() const {
    return is_cached(marker_of("weights")) &&
           std::ranges::all_of(weight_files(dir_),
                               [&](const std::string& name) { return is_cached(dir_ / name); });
  }

  void fetch_text() const {
    fetch_part("tokenizer", [this] {
      const auto found = std::ranges::find_if(tokenizer::kTokenizerFiles,
                                              [&](std::string_view name) { return fetch(name); });
      if (found == tokenizer::kTokenizerFiles.end()) refuse_for_lack_of("tokenizer");
      if (*found == "vocab.json") require("merges.txt");
      for (const std::string_view name : kOptionalFiles) fetch(name);
    });
  }

  void fetch_weights() const {
    fetch_part("weights", [this] {
      fetch(kShardIndexFile);
      for (const std::string& name : weight_files(dir_)) require(name);
    });
  }

  // The marker records that files which are not here do not exist, so that we can start offline.
  template <class Fetch>
  void fetch_part(std::string_view part, Fetch fetch_files) const {
    log::info("downloading the {} of {} to {}", part, id_, dir_.string());
    fetch_files();
    value_or_throw(AtomicFile(marker_of(part)).commit());
  }

  // Weights are linked, for their size. The rest is copied, so that it outlasts the Hub's cache.
  void adopt(const fs::path& original, std::string_view name) const {
    const fs::path ours = dir_ / name;
    if (!name.ends_with(".safetensors")) {
      AtomicFile copy(ours);
      copy.write(value_or_throw(read_file(original)));
      return value_or_throw(copy.commit());
    }
    std::error_code error;
    fs::remove(ours, error);
    fs::create_symlink(fs::absolute(original), ours, error);
    // Another worker that starts with us may have been quicker.
    if (error && !is_cached(ours))
      throw_invalid("cannot write {}: {}", ours.string(), error.message());
  }

  // False if the model has no such file.
  bool fetch(std::string_view name) const {
    if (is_cached(dir_ / name)) return true;
    if (theirs_ && theirs_->has(name)) {
      adopt(theirs_->dir() / name, name);
      return true;
    }
    if (theirs_ && theirs_->lacks(name)) return false;
    // A branch may have moved since, and files of two commits need not fit together.
    const std::string url =
        fmt::format("{}/{}/resolve/{}/{}", environment("HF_ENDPOINT", "https://huggingface.co"),
                    id_, theirs_ ? theirs_->commit : revision_, name);
    ProgressBar bar{std::string(name)};
    const auto outcome =
        net::download(url, environment("HF_TOKEN"), dir_ / name,
                      [&bar](auto received, auto total) { bar.update(received, total); });
    if (outcome || outcome.error().kind == ErrorKind::not_found) return outcome.has_value();
    if (outcome.error().kind == ErrorKind::unauthorized) {
      throw_invalid("{} (there is no such folder either; a gated or private model needs HF_TOKEN)",
                    outcome.error().message);
    }
    if (outcome.error().kind != ErrorKind::upstream) throw_invalid("{}", outcome.error().message);
    // It may pass, and systemd starts us again unless the input is at fault.
    throw Failure(
        {ErrorKind::unavailable, outcome.error().message + " (there is no such folder either)"});
  }

  void require(std::string_view name) const {
    if (!fetch(name)) refuse_for_lack_of(name);
  }

  [[noreturn]] void refuse_for_lack_of(std::string_view name) const {
    throw_invalid("{} is no folder here, and on the Hub has no {} at the revision {}", id_, name,
                  revision_);
  }

  std::string id_;
  std::string revision_;
  fs::path dir_;
  std::optional<CachedCommit> theirs_;
};

}  // namespace

fs::path cache_dir() {
  const fs::path user_cache = environment("XDG_CACHE_HOME", environment("HOME") + "/.cache");
  return environment("BATON_CACHE_DIR", (user_cache / "baton").string());
}

bool is_model_id(std::string_view text) {
  const std::size_t slash = text.find('/');
  return slash != std::string_view::npos && is_safe_path_segment(text.substr(0, slash)) &&
         is_safe_path_segment(text.substr(slash + 1));
}

bool is_revision(std::string_view text) {
  return is_safe_path_segment(text);
}

bool is_at_hand(const ModelSource& source) {
  return (!source.revision && is_present(source.path)) || is_offline() ||
         Snapshot(source).has_text();
}

Result<fs::path> locate(const ModelSource& source, Files files) {
  if (!source.revision && is_present(source.path)) return source.path;
  if (!is_model_id(source.path)) {
    return fail(ErrorKind::invalid, "{} does not exist, and is not a model id like Qwen/Qwen3-8B",
                source.path);
  }
  return catching([&] { return Snapshot(source).locate(files); });
}

}  // namespace baton::hub
