#include "baton/replay/sweep.h"

namespace baton::replay {
namespace {

std::vector<routing::Settings> routings_of(const Sweep& sweep) {
  std::vector<routing::Settings> routings;
  routing::Settings settings = sweep.base.routing;
  settings.seed = sweep.base.seed;
  for (const routing::Policy policy : sweep.policies) {
    settings.policy = policy;
    if (policy != routing::Policy::dynamo) {
      routings.push_back(settings);
      continue;
    }
    for (const double weight : sweep.dynamo_weights) {
      routings.emplace_back(settings).dynamo.weight = weight;
    }
  }
  return routings;
}

std::vector<Counts> fleets_of(const Sweep& sweep) {
  std::vector<Counts> fleets;
  for (const std::size_t prefill : sweep.prefill_ranks) {
    for (const std::size_t decode : sweep.decode_ranks) {
      for (const std::size_t both : sweep.both_ranks) {
        if (sweep.base.slow_ranks > prefill + both) {
          throw_invalid("{} of {} prefill ranks cannot be slow", sweep.base.slow_ranks,
                        prefill + both);
        }
        fleets.push_back({prefill, decode, both});
      }
    }
  }
  return fleets;
}

}  // namespace

std::vector<Scenario> Sweep::scenarios() const {
  const std::vector<routing::Settings> routings = routings_of(*this);
  const std::size_t runs = routings.size() * prefill_ranks.size() * decode_ranks.size() *
                           both_ranks.size() * speeds.size();
  if (runs > kMaxRuns) {
    throw_invalid("these lists make {} runs, and the most is {}", runs, kMaxRuns);
  }

  std::vector<Scenario> all;
  Scenario scenario = base;
  for (const Counts& fleet : fleets_of(*this)) {
    scenario.set_ranks(fleet);
    for (const double speed : speeds) {
      scenario.speed = speed;
      for (const routing::Settings& settings : routings) {
        all.emplace_back(scenario).routing = settings;
      }
    }
  }
  return all;
}

}  // namespace baton::replay
