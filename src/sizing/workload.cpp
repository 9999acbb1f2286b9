#include "workload.h"

#include <algorithm>
#include <cmath>

#include "forecast.h"
#include "lateness.h"

namespace baton::sizing {
namespace {

// A fleet is judged on the requests of this long, within these bounds on their number.
constexpr double kJudgedSeconds = 600;
constexpr std::size_t kLeastJudged = 1500;
constexpr std::size_t kMostJudged = 4000;
// For each so many of them, one earlier request is replayed first.
constexpr std::size_t kJudgedPerLeadIn = 8;

// Near its limit a queue grows too slowly for a short replay to show.
constexpr double kMostUtilization = 0.95;
// Misses come in bursts, so their share varies this many times as much as if they were independent.
constexpr double kStandardErrors = 2;
// However many requests are bound to miss, this share of the others may.
constexpr double kLeastAllowedMisses = 0.02;
// If the targets are out of reach, a request may take this many times as long as it would alone.
constexpr double kRelaxedSlowdown = 1.5;

// Requests are noted when they end, so of the latest arrivals only the quick ones are known yet.
// This is the time up to which nearly all are.
TimePoint known_until(const Window& window, TimePoint now) {
  constexpr std::size_t kSample = 200;
  constexpr Duration kMostLag = std::chrono::minutes(2);
  const auto& entries = window.entries();
  std::vector<Duration> durations;
  for (std::size_t i = entries.size() - std::min(entries.size(), kSample); i < entries.size(); ++i)
    durations.push_back(entries[i].served.end - entries[i].served.arrival);
  const auto usual = durations.begin() + std::ssize(durations) * 9 / 10;
  std::ranges::nth_element(durations, usual);
  return now - std::min({*usual, kMostLag, (now - window.since()) / 2});
}

double share_of(std::size_t part, std::size_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

// Adds up what requests got.
struct Tally {
  void add(const Served& request, std::size_t tokens, const Targets& targets,
           const Targets& limit) {
    ++requests;
    within_targets += targets.met_by(request) ? 1 : 0;
    past_limit += limit.met_by(request) ? 0 : 1;
    lateness += lateness_of(request, targets);
    prompt_tokens += request.cached_tokens ? tokens : 0;
    cached_tokens += request.cached_tokens.value_or(0);
  }
  Figures figures() const {
    return {share_of(within_targets, requests), share_of(cached_tokens, prompt_tokens)};
  }

  std::size_t requests = 0;
  std::size_t within_targets = 0;
  std::size_t past_limit = 0;
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;
  double lateness = 0;
};

}  // namespace

Workload::Workload(const Window& window, const replay::Scenario& scenario, TimePoint now,
                   Duration lead)
    : scenario_(scenario) {
  const TimePoint until = known_until(window, now);
  Entries entries;
  for (const Window::Entry& entry : window.entries()) {
    if (entry.served.arrival <= until) entries.push_back(&entry);
  }
  if (entries.empty()) return;
  std::ranges::sort(entries, {}, [](const auto* entry) {
    return std::tuple(entry->served.arrival, entry->served.end, entry->prompt_tokens);
  });
  std::vector<double> arrivals;
  arrivals.reserve(entries.size());
  for (const Window::Entry* entry : entries)
    arrivals.push_back(to_seconds(entry->served.arrival - window.since()));

  const double end = std::max(to_seconds(until - window.since()), 1e-3);
  rate_ = forecast_rate(arrivals, end, to_seconds(now - until + lead));
  growth_ = std::max(1.0, rate_ / forecast_rate(arrivals, end, 0));
  const auto recent = static_cast<std::size_t>(
      arrivals.end() - std::ranges::lower_bound(arrivals, end - kJudgedSeconds));
  const std::size_t judged =
      std::min(std::clamp(recent, kLeastJudged, kMostJudged), entries.size());
  const std::size_t played = std::min(judged + judged / kJudgedPerLeadIn, entries.size());

  set_limits(make_trace(entries, at_steady_rate(std::span(arrivals).last(played), end, rate_)),
             judged);
  note_observed(std::span(entries).last(judged), until);
}

// The last of the entries are played at `times`, and the others are in the caches by then.
std::vector<Served> Workload::make_trace(const Entries& entries, std::span<const double> times) {
  constexpr std::size_t kLeastBlockSize = 16;
  trace_.block_size = kLeastBlockSize;
  for (const Window::Entry* entry : entries)
    trace_.block_size = std::max(trace_.block_size, entry->block_size);

  replay::RealTraffic traffic(trace_.block_size);
  const timing::TimingModel& timing = scenario_.timing;
  std::vector<Served> at_best;
  for (const Window::Entry* entry : entries) {
    auto [turn, hit] = traffic.add(
        {.prompt_tokens = entry->prompt_tokens,
         .output_tokens = entry->served.output_tokens,
         .failed = entry->served.failed,
         .cached_tokens = entry->served.cached_tokens.value_or(0),
         .blocks = replay::coarsen(entry->blocks, entry->block_size, trace_.block_size)});
    const std::size_t left = entries.size() - at_best.size();
    at_best.push_back(
        {.first_token =
             to_seconds(timing.prefill_overhead() + timing.prefill(turn.prompt_tokens - hit, hit)) +
             scenario_.transfer_seconds_per_token * static_cast<double>(turn.prompt_tokens - hit),
         .token_gap = timing.decode_step_seconds +
                      timing.decode_seconds_per_token * static_cast<double>(turn.prompt_tokens)});
    if (left > times.size()) {
      trace_.earlier_prompts.push_back(std::move(turn.blocks));
    } else {
      turn.delay = times[times.size() - left];
      trace_.conversations.emplace_back().turns.push_back(std::move(turn));
    }
  }
  return at_best;
}

// No fleet can help a request that is too slow alone. Their share is taken from the whole window,
// where chance moves it least, and the other requests get what it leaves of the allowed misses.
void Workload::set_limits(std::span<const Served> at_best, std::size_t judged) {
  const Targets targets = scenario_.targets();
  const auto missing = [&](const Targets& some) {
    const auto misses = [&](const Served& request) { return !some.met_by(request); };
    return share_of(std::ranges::count_if(at_best, misses), at_best.size());
  };
  slow_prompts_ = missing({.first_token = targets.first_token});
  slow_replies_ = missing({.token_gap = targets.token_gap});
  bound_to_miss_ = missing(targets);
  const double allowed = 1 - Targets::kShare;
  allowed_misses_ =
      is_unreachable() ? allowed / 2 : std::max(allowed - bound_to_miss_, kLeastAllowedMisses);

  const auto relaxed = [](std::optional<double> target, std::optional<double> alone) {
    return target ? std::optional(std::max(*target, kRelaxedSlowdown * *alone)) : std::nullopt;
  };
  for (const Served& request : at_best.last(judged)) {
    if (is_unreachable()) {
      limits_.push_back({relaxed(targets.first_token, request.first_token),
                         relaxed(targets.token_gap, request.token_gap)});
    } else {
      limits_.push_back(targets.met_by(request) ? targets : Targets());
    }
  }
}

void Workload::note_observed(std::span<const Window::Entry* const> judged, TimePoint end) {
  constexpr auto kLately = std::chrono::minutes(2);
  Tally all;
  Tally latest;
  for (std::size_t i = 0; i < judged.size(); ++i) {
    const Window::Entry& entry = *judged[i];
    all.add(entry.served, entry.prompt_tokens, scenario_.targets(), limits_[i]);
    if (entry.served.arrival > end - kLately)
      latest.add(entry.served, entry.prompt_tokens, scenario_.targets(), limits_[i]);
  }
  observed_ = all.figures();
  has_missed_lately_ = share_of(latest.past_limit, latest.requests) > 1 - Targets::kShare;
}

Trial Workload::replay(const Counts& ranks, double load) const {
  replay::Scenario scenario = scenario_;
  scenario.set_ranks(ranks);
  scenario.speed = load;
  // More load means more conversations, whereas a faster replay only has the same ones come back
  // sooner. Smaller caches make up for that.
  scenario.cache_share = 1 / (growth_ * load);
  const std::size_t lead_in = trace_.conversations.size() - limits_.size();
  Tally tally;
  double busy_until = 0;
  const auto on_end = [&](std::size_t index, const Served& request) {
    if (request.first_token)
      busy_until =
          std::max(busy_until, to_seconds(request.arrival - TimePoint()) + *request.first_token);
    if (index >= lead_in)
      tally.add(request, request.prompt->tokens(), scenario.targets(), limits_[index - lead_in]);
  };
  const replay::Report report = replay::simulate(trace_, scenario, {.on_end = on_end});
  const double misses = share_of(tally.past_limit, tally.requests);
  const double chance =
      kStandardErrors * std::sqrt(allowed_misses_ / static_cast<double>(tally.requests));
  // The report's utilization leaves out the lull after the last burst.
  const double seconds = static_cast<double>(trace_.conversations.size()) / (rate_ * load);
  const bool is_saturated = report.prefill_utilization * busy_until > kMostUtilization * seconds;
  return {.passes = misses <= allowed_misses_ && !is_saturated,
          .fails_clearly = misses > allowed_misses_ + chance || is_saturated,
          .figures = tally.figures(),
          .ranks = ranks.prefill + ranks.decode + ranks.both,
          .lateness = tally.lateness / static_cast<double>(tally.requests)};
}

}  // namespace baton::sizing
