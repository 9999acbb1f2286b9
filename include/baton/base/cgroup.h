#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace baton {

// What a container or a systemd unit allows this process: the least of its cgroup and those above.
struct CgroupLimits {
  std::optional<double> cores;
  std::optional<std::size_t> memory_bytes;

  // As they were when first asked for, so that a reload sees the same defaults.
  static const CgroupLimits& own();
  // Reads proc/self/cgroup and sys/fs/cgroup under `root`, in version 1 or 2.
  static CgroupLimits read(const std::filesystem::path& root);
};

}  // namespace baton
