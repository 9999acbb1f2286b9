#pragma once

#include <array>
#include <cstddef>

namespace baton::net {

// While it lives, its thread keeps the frames of tasks that have ended, for the next ones. A
// request has some sixty, of sizes of which malloc keeps few at hand.
class FramePool {
 public:
  FramePool();
  FramePool(const FramePool&) = delete;
  FramePool& operator=(const FramePool&) = delete;
  ~FramePool();

  // `size_class` is a frame's size in steps, rounded up. Null if there is none.
  void* take(std::size_t size_class);
  bool keep(void* frame, std::size_t size_class);

 private:
  struct Free {
    Free* next;
  };
  struct List {
    Free* first = nullptr;
    std::size_t size = 0;
  };

  std::array<List, 32> lists_;
};

}  // namespace baton::net
