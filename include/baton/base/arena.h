#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

namespace baton {

// Memory for the small objects that preparing one request makes by the thousand. Like a Budget, it
// is in force on its thread while it lives. Each thread has one block, which every request uses
// anew. With no arena in force, or a full one, the memory comes from the heap.
//
// What is taken from an arena must be released on its thread, before it ends.
class Arena {
 public:
  static constexpr std::size_t kAlignment = 8;
  static constexpr std::size_t kBytes = 512 << 10;

  // For what outlives the request, such as a static variable. It comes from the heap.
  class Pause {
   public:
    Pause() : was_open_(std::exchange(block.is_open, false)) {}
    Pause(const Pause&) = delete;
    ~Pause() { block.is_open = was_open_; }

   private:
    bool was_open_;
  };

  // A thread has only one at a time.
  Arena();
  Arena(const Arena&) = delete;
  ~Arena();

  static void* allocate(std::size_t bytes) {
    if (!block.is_open || bytes >= kBytes - block.used) return ::operator new(bytes);
    ++block.objects;
    return block.start + std::exchange(block.used, block.used + padded(bytes));
  }

  static void release(void* memory, std::size_t bytes) {
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(block.start);
    if (block.start == nullptr || offset >= kBytes) return ::operator delete(memory);
    --block.objects;
    // Most temporaries go in the reverse of the order in which they came.
    if (offset + padded(bytes) == block.used) block.used = offset;
  }

 private:
  struct Block {
    std::byte* start;
    std::size_t used;
    std::size_t objects;
    bool is_open;
  };

  static std::size_t padded(std::size_t bytes) { return (bytes + kAlignment - 1) & -kAlignment; }

  static inline constinit thread_local Block block{};
};

template <class T>
struct ArenaAllocator {
  using value_type = T;

  ArenaAllocator() = default;
  template <class Other>
  ArenaAllocator(const ArenaAllocator<Other>& /*other*/) {}  // NOLINT(google-explicit-constructor)

  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= Arena::kAlignment);
    return static_cast<T*>(Arena::allocate(count * sizeof(T)));
  }
  void deallocate(T* memory, std::size_t count) { Arena::release(memory, count * sizeof(T)); }
  bool operator==(const ArenaAllocator&) const = default;
};

template <class T>
using ArenaVector = std::vector<T, ArenaAllocator<T>>;
using ArenaString = std::basic_string<char, std::char_traits<char>, ArenaAllocator<char>>;

template <class T, class... Arguments>
std::shared_ptr<T> make_in_arena(Arguments&&... arguments) {
  return std::allocate_shared<T>(ArenaAllocator<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace baton
