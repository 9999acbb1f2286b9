#include "baton/hub/hub.h"

#include <algorithm>
#include <cstdlib>

#include "baton/base/file.h"
#include "baton/base/log.h"
#include "baton/hub/weight_files.h"
#include "baton/net/download.h"

#include "progress_bar.h"

namespace baton::hub {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name, std::string_view fallback = "") {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : fallback);
}

// These become parts of a URL and of a path.
bool is_plain_name(std::string_view name) {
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

// One revision of one model, and our copy of it.
class Snapshot {
 public:
  explicit Snapshot(const ModelSource& source)
      : id_(source.path),
        revision_(source.revision.value_or("main")),
        dir_(cache_dir() / "models" / id_ / revision_) {}

  const fs::path& dir() const { return dir_; }

  bool has_text() const { return is_cached(marker_of("tokenizer")); }

  void fetch_text() const {
    once("tokenizer", [this] {
      require("tokenizer_config.json");
      if (!fetch("tokenizer.json")) require("tiktoken.model");
      for (const char* name : {"config.json", "generation_config.json", "special_tokens_map.json",
                               "chat_template.jinja", "additional_chat_templates/tool_use.jinja"})
        fetch(name);
    });
  }

  void fetch_weights() const {
    once("weights", [this] {
      fetch(kShardIndexFile);
      for (const std::string& name : weight_files(dir_)) require(name);
    });
  }

 private:
  fs::path marker_of(std::string_view part) const {
    return dir_ / fmt::format(".{}-complete", part);
  }

  // The marker records that files which are not here do not exist, so that we can start offline.
  template <class Fetch>
  void once(std::string_view part, Fetch fetch_part) const {
    const fs::path marker = marker_of(part);
    if (is_cached(marker)) return;
    log::info("downloading the {} of {} to {}", part, id_, dir_.string());
    fetch_part();
    value_or_throw(AtomicFile(marker).commit());
  }

  // False if the model has no such file.
  bool fetch(const std::string& name) const {
    if (is_cached(dir_ / name)) return true;
    const std::string url =
        fmt::format("{}/{}/resolve/{}/{}", environment("HF_ENDPOINT", "https://huggingface.co"),
                    id_, revision_, name);
    ProgressBar bar(name);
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

  void require(const std::string& name) const {
    if (fetch(name)) return;
    throw_invalid("{} is no folder here, and on the Hub has no {} at the revision {}", id_, name,
                  revision_);
  }

  std::string id_;
  std::string revision_;
  fs::path dir_;
};

}  // namespace

fs::path cache_dir() {
  const fs::path user_cache = environment("XDG_CACHE_HOME", environment("HOME") + "/.cache");
  return environment("BATON_CACHE_DIR", (user_cache / "baton").string());
}

bool is_model_id(std::string_view text) {
  const std::size_t slash = text.find('/');
  return slash != std::string_view::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1));
}

bool is_revision(std::string_view text) {
  return is_plain_name(text);
}

bool is_at_hand(const ModelSource& source) {
  return (!source.revision && is_present(source.path)) || Snapshot(source).has_text();
}

Result<fs::path> locate(const ModelSource& source, Files files) {
  if (!source.revision && is_present(source.path)) return source.path;
  if (!is_model_id(source.path)) {
    return fail(ErrorKind::invalid, "{} does not exist, and is not a model id like Qwen/Qwen3-8B",
                source.path);
  }
  return catching([&] {
    const Snapshot snapshot(source);
    snapshot.fetch_text();
    if (files == Files::text_and_weights) snapshot.fetch_weights();
    return snapshot.dir();
  });
}

}  // namespace baton::hub
