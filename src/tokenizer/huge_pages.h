#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include <sys/mman.h>

namespace baton::tokenizer {

// Puts large tables on huge pages where the kernel allows it. They are probed at random, so on
// small pages most probes would also miss the TLB.
template <class T>
struct HugePageAllocator {
  using value_type = T;
  static constexpr std::size_t kPageSize = 2 << 20;

  HugePageAllocator() = default;
  template <class Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}
  bool operator==(const HugePageAllocator&) const = default;

  T* allocate(std::size_t count) {
    void* const memory = ::operator new(count * sizeof(T), alignment(count));
    if (is_large(count)) madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t count) { ::operator delete(memory, alignment(count)); }

  static bool is_large(std::size_t count) { return count * sizeof(T) >= kPageSize; }
  static std::align_val_t alignment(std::size_t count) {
    return std::align_val_t{is_large(count) ? kPageSize : alignof(T)};
  }
};

template <class T>
using Table = std::vector<T, HugePageAllocator<T>>;

}  // namespace baton::tokenizer
