#pragma once

#include <vector>

#include "baton/replay/simulation.h"

namespace baton::replay {

// Every combination of some policies, fleet sizes and speeds.
struct Sweep {
  static constexpr std::size_t kMaxRuns = 1000;

  Scenario base;  // for all that the lists below do not set
  std::vector<routing::Policy> policies;
  std::vector<double> dynamo_weights{base.routing.dynamo.weight};
  std::vector<std::size_t> prefill_ranks{base.prefill_ranks};
  std::vector<std::size_t> decode_ranks{base.decode_ranks};
  std::vector<std::size_t> both_ranks{base.both_ranks};
  std::vector<double> speeds{base.speed};

  // Those that differ only in policy are neighbours. Throws a Failure if there are too many, or if
  // one makes no sense.
  std::vector<Scenario> scenarios() const;
};

struct Run {
  Scenario scenario;
  Report report;
  bool shows_targets = false;  // whether its output has the share within them
};

}  // namespace baton::replay
