#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>

namespace baton {

// The files that some work has read, and whether they have changed since. Links are followed each
// time, so it also sees Kubernetes swap the folder behind a ConfigMap or a Secret.
class WatchedFiles {
 public:
  // For a scope, the files that this thread reads take the place of those before.
  class Recording {
   public:
    explicit Recording(WatchedFiles& files);
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();
  };

  // For those who open a file, before they do. It need not exist.
  static void note(const std::filesystem::path& path);

  // True if they differ from what was read, and have stayed as they are since the last call. So a
  // file that is being written, or a certificate whose key has yet to follow, is not reported.
  bool has_settled_change();

 private:
  // Its device, inode, size and time of change. All are 0 for a file that is missing.
  using Stamps = std::map<std::filesystem::path, std::array<std::int64_t, 5>>;

  static Stamps::mapped_type stamp_of(const std::filesystem::path& path);

  Stamps read_;
  Stamps last_seen_;
};

}  // namespace baton
