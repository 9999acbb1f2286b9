#pragma once

#include <algorithm>
#include <mutex>
#include <optional>

#include "baton/base/clock.h"

namespace baton {

// A balance that grows with time, up to a cap. It starts full, and may be overdrawn. Safe to use
// from many threads.
class TokenBucket {
 public:
  TokenBucket(double capacity, double per_second)
      : capacity_(capacity), per_second_(per_second), balance_(capacity) {}

  // Takes `amount` if the balance is above zero. If not, returns how long that will take.
  [[nodiscard]] std::optional<Duration> take(double amount, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    refill(now);
    if (balance_ <= 0) return from_seconds(-balance_ / per_second_);
    balance_ -= amount;
    return std::nullopt;
  }

  // `amount` may be negative.
  void add(double amount, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    refill(now);
    balance_ = std::min(capacity_, balance_ + amount);
  }

 private:
  void refill(TimePoint now) {
    if (now <= updated_) return;
    balance_ = std::min(capacity_, balance_ + to_seconds(now - updated_) * per_second_);
    updated_ = now;
  }

  const double capacity_;
  const double per_second_;
  std::mutex mutex_;
  double balance_;
  TimePoint updated_;
};

}  // namespace baton
