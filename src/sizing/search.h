#pragma once

#include <functional>
#include <optional>

#include "baton/sizing/advice.h"

// Finds a fleet's size in few replays. It takes more workers never to do harm, and leaves a role
// that has none as it is.
namespace baton::sizing {

// How a fleet did in a replay.
struct Trial {
  bool passes = false;
  bool fails_clearly = false;  // by more than chance would explain
  bool collapses = false;      // so that minutes of it would be an outage
  Figures figures;
  std::size_t ranks = 0;
  // The requests' mean lateness. It tells apart fleets on which all miss.
  double lateness = 0;
};

using Try = std::function<Trial(const Counts&)>;
using Accepts = std::function<bool(const Counts&)>;

// A fleet between `from` and `most` that passes, with few ranks.
std::optional<Counts> grow(const Counts& from, const Counts& most, const Try& trial);

// From a fleet that is accepted, one that cannot lose a worker, or has only `least` of them. The
// roles take turns, so that the first does not use up all the slack.
Counts trim(Counts fleet, const Counts& least, const Accepts& accepts);

// For when not even `most` passes: the smallest fleet that does nearly as well as that.
Counts nearly_best(const Counts& most, const Try& trial);

// 1 of each role that the fleet has.
Counts one_of_each(const Counts& fleet);

}  // namespace baton::sizing
