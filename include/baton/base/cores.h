#pragma once

#include <cstddef>

namespace baton {

// Unlike std::thread's count, it heeds `taskset`, cpusets and a cgroup's quota.
std::size_t usable_cores();

}  // namespace baton
