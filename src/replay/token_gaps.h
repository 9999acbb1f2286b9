#pragma once

#include <map>

#include "baton/replay/simulation.h"

namespace baton::replay {

// The time before each output token that follows a reply's first.
class TokenGaps {
 public:
  void add(double seconds, std::size_t count) {
    if (count > 0) counts_[seconds] += static_cast<double>(count);
  }

  TokenGap summarize() const {
    double count = 0;
    double sum = 0;
    for (const auto& [seconds, each] : counts_) {
      count += each;
      sum += each * seconds;
    }
    double seen = 0;
    for (const auto& [seconds, each] : counts_) {
      seen += each;
      if (seen >= 0.99 * count) return {sum / count, seconds};
    }
    return {};
  }

 private:
  std::map<double, double> counts_;
};

}  // namespace baton::replay
