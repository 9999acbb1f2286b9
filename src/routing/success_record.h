#pragma once

#include <algorithm>
#include <cmath>

namespace baton::routing {

// How many of a worker's recent tries at one way have worked. Times are in seconds.
class SuccessRecord {
 public:
  // Below this the way is not tried, since each failure may have cost a timeout or a retry.
  static constexpr double kLeast = 0.5;

  // It returns to 1 with time, so that a worker that we avoid gets tried again.
  double success(double now) const {
    constexpr double kMemorySeconds = 120;
    return 1 - failure_ * std::exp(std::min(0.0, last_ - now) / kMemorySeconds);
  }

  void note(double delivered_share, double now) {
    constexpr double kWeight = 0.25;
    failure_ = 1 - std::lerp(success(now), delivered_share, kWeight);
    last_ = now;
  }

 private:
  double failure_ = 0;
  double last_ = 0;
};

}  // namespace baton::routing
