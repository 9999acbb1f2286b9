#pragma once

#include <deque>

#include "baton/sizing/advice.h"

namespace baton::sizing {

// Turns the sizes that replays ask for into counts that do not flap. A count rises at once. It
// falls only to the most that was asked for lately, and not soon after it has risen.
class Stabilizer {
 public:
  static constexpr auto kFallDelay = std::chrono::minutes(2);
  static constexpr auto kHoldAfterRise = std::chrono::minutes(6);

  // Forgets all that went before.
  void reset(const Counts& counts, TimePoint now);
  void propose(const Counts& needed, TimePoint now);

  const Counts& counts() const { return counts_; }
  // The least that it is of any use to propose.
  Counts least(TimePoint now) const;

 private:
  Counts counts_;
  std::deque<std::pair<TimePoint, Counts>> proposals_;
  routing::ByRole<std::optional<TimePoint>> risen_;
};

}  // namespace baton::sizing
