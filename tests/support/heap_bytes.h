#pragma once

#include <cstddef>

#include <malloc.h>

namespace baton {

// In use, with the allocator's own overhead.
inline std::size_t heap_bytes() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#else
  // The pinned toolchain's glibc counts only to 4 GiB.
  const auto heap = mallinfo();
  return static_cast<unsigned>(heap.uordblks) + std::size_t{static_cast<unsigned>(heap.hblkhd)};
#endif
}

}  // namespace baton
