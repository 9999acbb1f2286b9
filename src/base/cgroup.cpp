#include "baton/base/cgroup.h"

#include <cmath>
#include <fstream>
#include <string>

#include <sched.h>

#include "baton/base/cores.h"

namespace baton {
namespace {

namespace fs = std::filesystem;

// No limit is written as "max" or -1, or in version 1 as a number beyond any memory.
std::optional<std::int64_t> read_limit(std::istream& file) {
  std::int64_t value = 0;
  if (file >> value && value > 0 && value < std::int64_t{1} << 60) return value;
  return std::nullopt;
}

std::optional<std::int64_t> read_limit(const fs::path& path) {
  std::ifstream file(path);
  return read_limit(file);
}

// A folder has the files of one version at most.
void apply_cgroup_folder(const fs::path& folder, CgroupLimits& limits) {
  std::ifstream both(folder / "cpu.max");
  const auto quota = both ? read_limit(both) : read_limit(folder / "cpu.cfs_quota_us");
  const auto period = both ? read_limit(both) : read_limit(folder / "cpu.cfs_period_us");
  if (quota && period) {
    const double cores = static_cast<double>(*quota) / static_cast<double>(*period);
    limits.cores = std::min(cores, limits.cores.value_or(cores));
  }
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (const auto bytes = read_limit(folder / name))
      limits.memory_bytes = std::min<std::size_t>(*bytes, limits.memory_bytes.value_or(SIZE_MAX));
  }
}

}  // namespace

const CgroupLimits& CgroupLimits::own() {
  static const CgroupLimits limits = read("/");
  return limits;
}

CgroupLimits CgroupLimits::read(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(memberships, number, ':') &&
                                               std::getline(memberships, controllers, ':') &&
                                               std::getline(memberships, group);) {
    // A container may see the host's name for its group, and have that group mounted at the top.
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    apply_cgroup_folder(folder, limits);
    for (const fs::path& part : fs::path(group).relative_path())
      apply_cgroup_folder(folder /= part, limits);
  }
  return limits;
}

std::size_t usable_cores() {
  cpu_set_t set;
  // That fails only on a machine with more than the set can hold.
  const int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
  const double allowed = std::ceil(CgroupLimits::own().cores.value_or(cores));
  return static_cast<std::size_t>(std::min<double>(cores, allowed));
}

}  // namespace baton
