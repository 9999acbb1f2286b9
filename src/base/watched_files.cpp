#include "baton/base/watched_files.h"

#include <utility>

#include <sys/stat.h>

namespace baton {
namespace {

thread_local WatchedFiles* recorded_files = nullptr;

}  // namespace

WatchedFiles::Recording::Recording(WatchedFiles& files) {
  files = {};
  recorded_files = &files;
}

WatchedFiles::Recording::~Recording() {
  recorded_files = nullptr;
}

void WatchedFiles::note(const std::filesystem::path& path) {
  if (recorded_files != nullptr) recorded_files->read_.emplace(path, stamp_of(path));
}

bool WatchedFiles::has_settled_change() {
  Stamps now;
  for (const auto& [path, stamp] : read_) now[path] = stamp_of(path);
  const bool has_settled = std::exchange(last_seen_, now) == now;
  return has_settled && now != read_;
}

WatchedFiles::Stamps::mapped_type WatchedFiles::stamp_of(const std::filesystem::path& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return {};
  return {static_cast<std::int64_t>(facts.st_dev), static_cast<std::int64_t>(facts.st_ino),
          facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec};
}

}  // namespace baton
