#include "stabilizer.h"

#include <algorithm>

namespace baton::sizing {

void Stabilizer::reset(const Counts& counts, TimePoint now) {
  counts_ = counts;
  proposals_ = {{now, counts}};
  risen_ = fallen_ = {};
}

// No more than half go at once, since a replay is least sure far from the fleet that it has timed.
Counts Stabilizer::least(TimePoint now) const {
  Counts least;
  for (const Role role : routing::kRoles) {
    const bool is_held = risen_[role] && now < *risen_[role] + kHold - kFallDelay;
    least[role] = is_held ? counts_[role] : (counts_[role] + 1) / 2;
  }
  return least;
}

Counts Stabilizer::without_reversals(Counts needed, TimePoint now) const {
  for (const Role role : routing::kRoles) {
    if (fallen_[role] && now < *fallen_[role] + kHold)
      needed[role] = std::min(needed[role], counts_[role]);
  }
  return needed;
}

void Stabilizer::propose(const Counts& needed, TimePoint now) {
  Counts proposal = least(now);
  for (const Role role : routing::kRoles) proposal[role] = std::max(proposal[role], needed[role]);
  proposals_.emplace_back(now, proposal);
  // A proposal stands until the next, so the last one from before the delay still counts.
  while (proposals_.size() > 1 && proposals_[1].first <= now - kFallDelay) proposals_.pop_front();

  for (const Role role : routing::kRoles) {
    std::size_t most = 0;
    for (const auto& [time, counts] : proposals_) most = std::max(most, counts[role]);
    if (most > counts_[role]) risen_[role] = now;
    if (most < counts_[role]) fallen_[role] = now;
    counts_[role] = most;
  }
}

}  // namespace baton::sizing
