#include "baton/sizing/offline.h"

#include <algorithm>
#include <map>

#include "advisor.h"
#include "dynamo_scaler.h"
#include "lateness.h"

namespace baton::sizing {
namespace {

// Of each role, unless the search begins with more.
constexpr std::size_t kMostRanksOffline = 512;

// Follows the advice that the daemon would give.
class AdvisedScaler final : public replay::Scaler {
 public:
  explicit AdvisedScaler(const replay::Scenario& scenario)
      : settings_{scenario.targets()}, advisor_(from_seconds(scenario.startup_seconds)) {}

  void note(const Served& request) override { advisor_.note(request); }
  Counts decide(const replay::FleetView& fleet, TimePoint now) override {
    return advisor_.review(settings_, fleet.survey, now).desired;
  }
  Duration interval() const override { return advisor_.interval(); }

 private:
  Sizer::Settings settings_;
  Advisor advisor_;
};

// A rank of one role can stand in for several of the other, since both hold cache. So this tries
// each way to split one rank fewer between them.
Counts rebalance(Counts best, const Accepts& accepts) {
  if (best.prefill == 0 || best.decode == 0) return best;
  const std::size_t ample = best.prefill + best.decode;
  const std::size_t least_prefill = trim({best.prefill, ample}, {1, ample}, accepts).prefill;
  const std::size_t least_decode = trim({ample, best.decode}, {ample, 1}, accepts).decode;
  for (std::size_t prefill = least_prefill; prefill + least_decode < best.prefill + best.decode;) {
    const Counts smaller{prefill, best.prefill + best.decode - 1 - prefill};
    if (accepts(smaller)) {
      best = smaller;
    } else {
      ++prefill;
    }
  }
  return best;
}

}  // namespace

replay::Run smallest_fleet(const replay::Trace& trace, replay::Scenario scenario) {
  const Counts start = scenario.ranks();
  std::map<Counts, std::pair<replay::Report, Trial>> tried;
  const Try trial = [&](const Counts& ranks) {
    if (const auto found = tried.find(ranks); found != tried.end()) return found->second.second;
    scenario.set_ranks(ranks);
    double lateness = 0;
    const auto on_end = [&](std::size_t, const Served& request) {
      lateness += lateness_of(request, scenario.targets());
    };
    const replay::Report report = replay::simulate(trace, scenario, {.on_end = on_end});
    const Trial result{.passes = report.within_targets >= Targets::kShare,
                       .figures = {report.within_targets, report.hit_rate},
                       .ranks = ranks.prefill + ranks.decode + ranks.both,
                       .lateness = lateness / static_cast<double>(report.requests)};
    tried.try_emplace(ranks, report, result);
    return result;
  };
  const Accepts passes = [&](const Counts& ranks) { return trial(ranks).passes; };

  Counts most;
  for (const Role role : routing::kRoles)
    most[role] = start[role] > 0 ? std::max(start[role], kMostRanksOffline) : 0;
  const std::optional<Counts> enough = passes(start) ? start : grow(start, most, trial);
  const Counts best = enough ? rebalance(trim(*enough, one_of_each(start), passes), passes)
                             : nearly_best(most, trial);
  scenario.set_ranks(best);
  return {scenario, tried.at(best).first, true};
}

replay::Run follow_scaler(const replay::Trace& trace, const replay::Scenario& scenario,
                          const ScalerSettings& settings) {
  std::unique_ptr<replay::Scaler> scaler;
  if (settings.rule == ScalingRule::baton) {
    scaler = std::make_unique<AdvisedScaler>(scenario);
  } else {
    scaler = std::make_unique<DynamoScaler>(settings, scenario.ranks());
  }
  return {scenario, replay::simulate(trace, scenario, {.scaler = scaler.get()}),
          scenario.targets().any()};
}

}  // namespace baton::sizing
