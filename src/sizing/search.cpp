#include "search.h"

#include <algorithm>
#include <cmath>

namespace baton::sizing {

namespace {

std::optional<Counts> grow_every_role(const Counts& from, const Counts& most, const Try& trial) {
  Counts fleet = from;
  for (double more = 0.15; fleet != most; more *= 2.5) {
    const Counts before = fleet;
    for (const Role role : routing::kRoles) {
      const auto added =
          static_cast<std::size_t>(std::ceil(more * static_cast<double>(from[role])));
      fleet[role] = std::min(most[role], from[role] + added);
    }
    if (fleet != before && trial(fleet).passes) return fleet;
  }
  return std::nullopt;
}

}  // namespace

// One role can make up for a lack of another, at a high price: prompts that are computed sooner
// hold decode memory for less long. So what every role's growth came to is tried on each alone.
std::optional<Counts> grow(const Counts& from, const Counts& most, const Try& trial) {
  const std::optional<Counts> enough = grow_every_role(from, most, trial);
  if (!enough) return std::nullopt;
  const Accepts passes = [&](const Counts& fleet) { return trial(fleet).passes; };
  const auto cost = [&](const Counts& fleet) {
    const Trial each = trial(fleet);
    return std::pair(each.ranks, each.lateness);
  };
  Counts best = trim(*enough, from, passes);
  for (const Role role : routing::kRoles) {
    if (from[role] == 0) continue;
    std::size_t added = 0;
    for (const Role each : routing::kRoles) added += best[each] - from[each];
    Counts alone = from;
    alone[role] = std::min(most[role], from[role] + added);
    if (!passes(alone)) continue;
    alone = trim(alone, from, passes);
    if (cost(alone) < cost(best)) best = alone;
  }
  return best;
}

Counts trim(Counts fleet, const Counts& least, const Accepts& accepts) {
  // A step begins small, since most often nothing can go. It doubles until one fails, then halves.
  Counts steps = one_of_each(fleet);
  routing::ByRole<bool> has_failed;
  while (steps != Counts()) {
    for (const Role role : routing::kRoles) {
      steps[role] = std::min(steps[role], fleet[role] - least[role]);
      if (steps[role] == 0) continue;
      Counts smaller = fleet;
      smaller[role] -= steps[role];
      if (accepts(smaller)) {
        fleet = smaller;
        if (!has_failed[role]) steps[role] *= 2;
      } else {
        has_failed[role] = true;
        steps[role] /= 2;
      }
    }
  }
  return fleet;
}

Counts nearly_best(const Counts& most, const Try& trial) {
  const Trial best = trial(most);
  return trim(most, one_of_each(most), [&](const Counts& fleet) {
    const Trial each = trial(fleet);
    return each.figures.within_targets >= best.figures.within_targets - 0.01 &&
           each.lateness <= 1.1 * best.lateness;
  });
}

Counts one_of_each(const Counts& fleet) {
  Counts least;
  for (const Role role : routing::kRoles) least[role] = std::min<std::size_t>(fleet[role], 1);
  return least;
}

}  // namespace baton::sizing
