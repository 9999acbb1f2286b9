#include "hub_cache.h"

#include <algorithm>
#include <cstdlib>

#include <unistd.h>

#include "baton/base/file.h"
#include "baton/base/text.h"
#include "baton/hub/hub.h"

namespace baton::hub {
namespace {

bool is_readable(const std::filesystem::path& path) {
  return access(path.c_str(), R_OK) == 0;
}

// The library expands a leading tilde, which a shell leaves alone in quotes and unit files.
std::filesystem::path folder_in(const char* variable) {
  const std::string value = environment(variable);
  return value.starts_with("~/") ? environment("HOME") + value.substr(1) : value;
}

}  // namespace

std::string environment(const char* name, std::string_view fallback) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : fallback);
}

bool is_offline() {
  std::string value = environment("HF_HUB_OFFLINE", environment("TRANSFORMERS_OFFLINE"));
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::filesystem::path hub_cache_dir() {
  for (const auto& [variable, below] : {std::pair("HF_HUB_CACHE", ""),
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    if (const auto folder = folder_in(variable); !folder.empty()) return folder / below;
  }
  return {};
}

std::optional<CachedCommit> CachedCommit::find(const std::string& id, const std::string& revision) {
  const std::filesystem::path cache = hub_cache_dir();
  if (cache.empty() || !is_model_id(id)) return std::nullopt;
  CachedCommit cached{cache / ("models--" + std::string(id).replace(id.find('/'), 1, "--"))};
  // A revision that has no ref may be a commit itself.
  cached.commit = trimmed(read_file(cached.repository / "refs" / revision).value_or(revision));
  if (!is_revision(cached.commit) || !is_readable(cached.dir())) return std::nullopt;
  return cached;
}

bool CachedCommit::has(std::string_view name) const {
  return is_readable(dir() / name);
}

bool CachedCommit::lacks(std::string_view name) const {
  return is_readable(repository / ".no_exist" / commit / name);
}

}  // namespace baton::hub
