#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "baton/base/error.h"
#include "baton/jinja/limits.h"

namespace baton::jinja {

// Halved, since memory that one thread takes and another returns can raise the budget.
inline constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max() / 2;

// What is left of the limits of the rendering on this thread. Nearly every operation on a value
// draws on it, which is why it is not a parameter.
inline constinit thread_local Limits budget{kUnlimited, kUnlimited, Limits{}.max_depth};

// Puts limits in force on this thread while it lives.
class BudgetScope {
 public:
  explicit BudgetScope(const Limits& limits) : outer_(std::exchange(budget, limits)) {}
  BudgetScope(const BudgetScope&) = delete;
  ~BudgetScope() { budget = outer_; }

 private:
  Limits outer_;
};

inline void spend_steps(std::size_t steps) {
  budget.max_steps -= static_cast<std::int64_t>(steps);
  if (budget.max_steps < 0) throw_invalid("the template takes too many steps");
}

// Pays for copying, comparing or searching bytes.
inline void spend_on_bytes(std::size_t bytes) {
  constexpr std::size_t kBytesPerStep = 32;
  spend_steps(1 + bytes / kBytesPerStep);
}

// One level of recursion, for as long as it lives.
class DepthGuard {
 public:
  DepthGuard() {
    if (budget.max_depth <= 0) throw_invalid("the template nests or recurses too deeply");
    spend_steps(1);
    --budget.max_depth;
  }
  DepthGuard(const DepthGuard&) = delete;
  ~DepthGuard() { ++budget.max_depth; }
};

// Memory that counts against the budget until its owner is destroyed.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryCharge&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  ~MemoryCharge() { budget.max_bytes += bytes_; }

  // Call this before allocating.
  void add(std::size_t count, std::size_t bytes_each = 1) {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(count, bytes_each, &bytes) || bytes > budget.max_bytes) {
      throw_invalid("the template needs too much memory");
    }
    budget.max_bytes -= bytes;
    bytes_ += bytes;
  }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace baton::jinja
