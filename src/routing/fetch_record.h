#pragma once

#include <algorithm>
#include <cmath>

namespace baton::routing {

// How many of the fetches that a worker lately took part in, at either end, brought their prefix.
// Times are in seconds.
class FetchRecord {
 public:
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
