#pragma once

#include <deque>

#include "baton/sizing/advice.h"

namespace baton::sizing {

// Turns the sizes that replays ask for into counts that do not flap. A count rises at once. It
// falls only to the most that was asked for lately, and not soon after it has risen.
class Stabilizer {
 public:
  static constexpr auto kFallDelay = std::chrono::minutes(2);
  static constexpr auto kHold = std::chrono::minutes(5);

  // Forgets all that went before.
  void reset(const Counts& counts, TimePoint now);
  void propose(const Counts& needed, TimePoint now);

  const Counts& counts() const { return counts_; }
  // The least that it is of any use to propose.
  Counts least(TimePoint now) const;
  // `needed`, without the rises that would undo a recent fall.
  Counts without_reversals(Counts needed, TimePoint now) const;

 private:
  Counts counts_;
  std::deque<std::pair<TimePoint, Counts>> proposals_;
  routing::ByRole<std::optional<TimePoint>> risen_;
  routing::ByRole<std::optional<TimePoint>> fallen_;
};

}  // namespace baton::sizing
