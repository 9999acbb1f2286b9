#pragma once

#include <cstddef>

#include <sched.h>

namespace baton {

// Unlike std::thread's count, it heeds `taskset`, cpusets and systemd's CPUAffinity=.
inline std::size_t usable_cores() {
  cpu_set_t cores;
  // That fails only on a machine with more than the set can hold.
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

}  // namespace baton
