#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "baton/base/budget.h"
#include "baton/base/error.h"
#include "baton/jinja/limits.h"

namespace baton::jinja {

// How many more levels the rendering on this thread may open.
inline constinit thread_local int depth_left = Limits{}.max_depth;

// Puts a limit on the depth in force on this thread while it lives.
class DepthLimit {
 public:
  explicit DepthLimit(int max_depth) : outer_(std::exchange(depth_left, max_depth)) {}
  DepthLimit(const DepthLimit&) = delete;
  ~DepthLimit() { depth_left = outer_; }

 private:
  int outer_;
};

// One level of recursion, for as long as it lives.
class DepthGuard {
 public:
  DepthGuard() {
    if (depth_left <= 0) throw_invalid("the template nests or recurses too deeply");
    Budget::spend(1);
    --depth_left;
  }
  DepthGuard(const DepthGuard&) = delete;
  ~DepthGuard() { ++depth_left; }
};

// What a string, list or dict takes while it is empty, with its count of references.
inline constexpr std::size_t kEmptyValueBytes = 112;

// Memory that counts against the budget until its owner is destroyed.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(std::size_t bytes) { add(bytes); }
  MemoryCharge(MemoryCharge&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  ~MemoryCharge() { Budget::return_memory(bytes_); }

  // Call this before allocating.
  void add(std::size_t count, std::size_t bytes_each = 1) {
    bytes_ += Budget::take_memory(count, bytes_each);
  }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace baton::jinja
