#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "baton/base/clock.h"

namespace baton::replay {

// Virtual time. What is due at the same moment happens in the order in which it was planned.
class Agenda {
 public:
  static constexpr TimePoint kStart{};

  TimePoint now() const { return now_; }

  void at(TimePoint time, std::function<void()> action) {
    actions_.emplace(std::max(time, now_), std::move(action));
  }
  void after(double seconds, std::function<void()> action) {
    at(now_ + from_seconds(seconds), std::move(action));
  }

  // False if nothing is left.
  bool run_next() {
    if (actions_.empty()) return false;
    const auto next = actions_.extract(actions_.begin());
    now_ = next.key();
    next.mapped()();
    return true;
  }

 private:
  TimePoint now_ = kStart;
  std::multimap<TimePoint, std::function<void()>> actions_;
};

}  // namespace baton::replay
