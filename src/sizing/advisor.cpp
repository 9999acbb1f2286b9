#include "advisor.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "simulated_fleet.h"

namespace baton::sizing {
namespace {

constexpr auto kReviewInterval = std::chrono::seconds(30);
// While traffic is this new, each review sees much more of it than the last.
constexpr auto kYoungTraffic = std::chrono::minutes(2);
constexpr auto kYoungReviewInterval = std::chrono::seconds(10);
// Traffic is replayed once it has this many requests over this long, or has gone on for as long as
// a lull must to count as no traffic.
constexpr std::size_t kLeastRequests = 20;
constexpr auto kLeastSpan = std::chrono::seconds(10);
constexpr auto kLull = std::chrono::minutes(10);

// The margin that a smaller fleet must have falls with the square root of the requests replayed.
constexpr double kMarginForOneRequest = 4;
// While real requests miss the targets, a fleet must pass at up to this many times the rate.
constexpr double kMostHeadroom = 1.25;
// A rise is seen late, so a fleet needs this much room to work off the queue that it has left.
constexpr double kGrowthHeadroom = 1.05;

// Bounds on a review's time: the fleets that it tries, and how many.
constexpr std::size_t kMostGrowthFactor = 4;
constexpr std::size_t kMostGrowthWorkers = 8;
constexpr std::size_t kMostRanks = 4096;
constexpr std::size_t kMostReplays = 32;

// A fleet grows if it fails at the expected rate, and shrinks only to one that passes at this many
// times that. The gap keeps chance from moving the counts back and forth, so it is wider when there
// are few requests to go by.
double stress_load(const Workload& workload) {
  return 1 + kMarginForOneRequest / std::sqrt(static_cast<double>(workload.requests()));
}

Counts workers_in(const routing::Survey& survey) {
  return {survey.roles.prefill.workers, survey.roles.decode.workers, survey.roles.both.workers};
}

// It follows the real fleet, so advice that nobody takes does not grow without end.
Counts largest_fleet(const routing::Survey& survey, const Counts& desired) {
  Counts most;
  for (const Role role : routing::kRoles) {
    const routing::RoleSurvey& kind = survey.roles[role];
    if (kind.workers == 0) continue;
    const std::size_t grown =
        std::max(kMostGrowthFactor * kind.workers, kind.workers + kMostGrowthWorkers);
    most[role] = std::max(desired[role], std::min(grown, kMostRanks * kind.workers / kind.ranks));
  }
  return most;
}

std::string explain(const Advice& advice, const Workload& workload, bool waits) {
  if (workload.is_unreachable()) {
    const bool is_prefill = workload.slow_prompts() >= workload.slow_replies();
    return fmt::format(
        "No fleet can meet the targets: {:.0f} % of requests would miss {} with a rank to "
        "themselves. These counts keep requests near their best possible times.",
        100 * (is_prefill ? workload.slow_prompts() : workload.slow_replies()),
        is_prefill ? "first_token" : "token_gap");
  }
  if (advice.basis == Basis::unreachable)
    return "Even a fleet several times as large misses the targets in a replay. These counts come "
           "nearly as close as that one.";
  std::string text = fmt::format(
      "In a replay of recent traffic, {:.1f} % of requests are within the targets on a fleet of "
      "the desired size.",
      100 * advice.at_desired->within_targets);
  if (waits) {
    text += " A count has fallen in the last 5 minutes, and rises again only after them.";
  } else if (advice.at_desired->within_targets < Targets::kShare) {
    text += " The shortfall is within chance, or comes from requests that no fleet could help.";
  }
  if (workload.has_missed_lately())
    text += " Real requests have missed them lately, so no count is lowered.";
  return text;
}

}  // namespace

// The replays of one review, each made once.
class Advisor::Trials {
 public:
  Trials(const Workload& workload, const routing::Survey& survey,
         const std::function<void()>& before)
      : workload_(workload), survey_(survey), before_(before) {}

  const Workload& workload() const { return workload_; }
  Trial at(const Counts& workers, double load, const Counts& before = {}) {
    const std::tuple key(workers, load, before);
    if (const auto found = done_.find(key); found != done_.end()) return found->second;
    if (before_) before_();
    return done_[key] =
               workload_.replay(ranks_of(workers, survey_), load, ranks_of(before, survey_));
  }
  // Once a review has had its share of replays, fleets that it has not tried count as failing.
  Trial within_budget(const Counts& workers, double load, const Counts& before = {}) {
    const bool is_spent = done_.size() >= kMostReplays && !done_.contains({workers, load, before});
    return is_spent ? Trial{.fails_clearly = true, .lateness = HUGE_VAL}
                    : at(workers, load, before);
  }

 private:
  const Workload& workload_;
  const routing::Survey& survey_;
  const std::function<void()>& before_;
  std::map<std::tuple<Counts, double, Counts>, Trial> done_;
};

Duration Advisor::interval() const {
  return is_young_ ? Duration(kYoungReviewInterval) : kReviewInterval;
}

Advice Advisor::review(const Sizer::Settings& settings, const routing::Survey& survey,
                       TimePoint now, const std::function<void()>& before_replay) {
  window_.expire(now);
  if (!first_review_) first_review_ = now;
  is_young_ = window_.entries().empty() || now < window_.since() + kYoungTraffic;
  const bool has_lost_requests = std::exchange(has_lost_requests_, false);
  const Counts current = workers_in(survey);
  if (survey.can_serve &&
      (!has_answer_ || one_of_each(current) != one_of_each(stabilizer_.counts()))) {
    has_answer_ = false;
    stabilizer_.reset(current, now);
  }

  Advice advice;
  if (auto early = without_replay(survey, now)) {
    advice = std::move(*early);
    if (advice.basis == Basis::no_traffic) propose(settings, one_of_each(current), now);
  } else if (const Workload workload(window_, scenario_like(survey, window_, settings.targets), now,
                                     startup_ + kReviewInterval);
             workload.requests() > 0) {
    Trials trials(workload, survey, before_replay);
    const bool must_hold = has_lost_requests || workload.has_missed_lately();
    Counts least = must_hold ? stabilizer_.counts() : stabilizer_.least(now);
    if (starts_afresh(settings)) least = one_of_each(current);
    const Need need = find_size(trials, least, survey, now);
    propose(settings, need.workers, now);

    advice.basis = need.passes && !workload.is_unreachable() ? Basis::replay : Basis::unreachable;
    advice.observed = workload.observed();
    advice.at_current = trials.at(current, 1).figures;
    advice.at_desired = trials.at(stabilizer_.counts(), 1).figures;
    advice.replayed_requests = workload.requests();
    advice.requests_per_second = workload.rate();
    advice.explanation = explain(advice, workload, need.waits);
  }
  advice.current = current;
  if (!starts_afresh(settings)) advice.desired = stabilizer_.counts();
  return advice;
}

// The fleet's size says nothing of what one of several routers needs of it.
bool Advisor::starts_afresh(const Sizer::Settings& settings) const {
  return settings.has_other_routers && !has_answer_;
}

void Advisor::propose(const Sizer::Settings& settings, const Counts& needed, TimePoint now) {
  if (starts_afresh(settings)) stabilizer_.reset(needed, now);
  stabilizer_.propose(needed, now);
  has_answer_ = true;
}

// Nothing if there is traffic to replay.
std::optional<Advice> Advisor::without_replay(const routing::Survey& survey, TimePoint now) {
  if (!survey.can_serve)
    return Advice{Basis::no_workers, "No workers can serve, so the counts stay as they were."};
  const auto& entries = window_.entries();
  if (now >= (entries.empty() ? *first_review_ : entries.back().served.end) + kLull)
    return Advice{Basis::no_traffic,
                  "No request has come for 10 minutes, so one worker of each role is enough."};
  if (entries.empty() || (entries.size() < kLeastRequests && now < window_.since() + kLull))
    return Advice{Basis::learning, fmt::format("A replay needs {} requests, and {} have ended.",
                                               kLeastRequests, entries.size())};
  if (now < window_.since() + kLeastSpan)
    return Advice{Basis::learning, "Traffic has only just begun."};
  if (!survey.prefill_speed)
    return Advice{Basis::learning,
                  "Too few prefills have been timed. On a `both` worker in passthrough, only "
                  "streamed requests can be."};
  return std::nullopt;
}

Advisor::Need Advisor::find_size(Trials& trials, const Counts& least, const routing::Survey& survey,
                                 TimePoint now) const {
  const Counts& desired = stabilizer_.counts();
  const Workload& workload = trials.workload();
  const double stress = stress_load(workload);
  double load = workload.is_growing() ? kGrowthHeadroom : 1;
  // A replay begins with tidy caches and no queue, and a fleet that is missing has neither.
  if (workload.has_missed_lately() && desired == workers_in(survey))
    load = std::min(stress, kMostHeadroom);

  if (const Trial as_it_is = trials.at(desired, load); !as_it_is.fails_clearly) {
    if (!as_it_is.passes) return {desired, true};
    // Among several routers, the first counts are the whole fleet's, and no worker is lost.
    const Counts before = has_answer_ ? desired : Counts();
    const Accepts is_enough = [&](const Counts& fleet) {
      return trials.within_budget(fleet, stress, before).passes;
    };
    return {trim(desired, least, is_enough), true};
  }

  // Every unlucky review adds workers and no lucky one takes them back, so growth stops as soon as
  // the misses could be chance.
  const Try trial = [&](const Counts& fleet) {
    Trial each = trials.within_budget(fleet, load);
    each.passes = !each.fails_clearly;
    return each;
  };
  const Counts most = largest_fleet(survey, desired);
  const std::optional<Counts> enough = grow(desired, most, trial);
  Counts needed = enough ? *enough : nearly_best(most, trial);
  for (const Role role : routing::kRoles) needed[role] = std::max(needed[role], least[role]);
  const Counts steady = stabilizer_.without_reversals(needed, now);
  const bool waits = steady != needed && !trials.at(steady, 1).collapses;
  return {waits ? steady : needed, enough.has_value(), waits};
}

}  // namespace baton::sizing
