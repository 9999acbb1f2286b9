#include "frame_pool.h"

#include <new>

#include "baton/net/task.h"

namespace baton::net {
namespace {

constexpr std::size_t kFrameStep = 64;
#ifdef BATON_IS_SANITIZED
constexpr std::size_t kMostKeptFrames = 0;  // A sanitizer is to see each frame freed.
#else
constexpr std::size_t kMostKeptFrames = 64;
#endif

constinit thread_local FramePool* frame_pool = nullptr;

std::size_t size_class_of(std::size_t bytes) {
  return (bytes + kFrameStep - 1) / kFrameStep;
}

}  // namespace

FramePool::FramePool() {
  frame_pool = this;
}

FramePool::~FramePool() {
  frame_pool = nullptr;
  for (std::size_t size_class = 0; size_class < lists_.size(); ++size_class) {
    while (void* frame = take(size_class)) ::operator delete(frame);
  }
}

void* FramePool::take(std::size_t size_class) {
  if (size_class >= lists_.size() || lists_[size_class].first == nullptr) return nullptr;
  List& list = lists_[size_class];
  --list.size;
  return std::exchange(list.first, list.first->next);
}

bool FramePool::keep(void* frame, std::size_t size_class) {
  if (size_class >= lists_.size() || lists_[size_class].size == kMostKeptFrames) return false;
  List& list = lists_[size_class];
  ++list.size;
  list.first = new (frame) Free{list.first};
  return true;
}

void* detail::allocate_frame(std::size_t bytes) {
  const std::size_t size_class = size_class_of(bytes);
  void* const kept = frame_pool != nullptr ? frame_pool->take(size_class) : nullptr;
  return kept != nullptr ? kept : ::operator new(size_class * kFrameStep);
}

void detail::free_frame(void* frame, std::size_t bytes) noexcept {
  if (frame_pool == nullptr || !frame_pool->keep(frame, size_class_of(bytes)))
    ::operator delete(frame);
}

}  // namespace baton::net
