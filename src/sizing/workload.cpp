#include "workload.h"

#include <algorithm>
#include <cmath>

#include <boost/unordered/unordered_flat_map.hpp>

#include "forecast.h"
#include "lateness.h"

namespace baton::sizing {
namespace {

// A fleet is judged on the requests of this long, within these bounds on their number. While the
// load grows, the time and the least number are halved: older requests would have to be played so
// much faster that each conversation's turns pile up.
constexpr double kJudgedSeconds = 600;
constexpr std::size_t kLeastJudged = 1500;
constexpr std::size_t kMostJudged = 4000;
// For each so many of them, one earlier request is replayed first.
constexpr std::size_t kJudgedPerLeadIn = 8;
// A burst that is shorter than this says nothing of how many conversations there are.
constexpr double kLeastRateSeconds = 120;

// Replies do not spread evenly, so decode ranks can use only this share of their memory and slots.
constexpr double kMostDecodeUse = 0.95;
// Misses come in bursts, so their share varies this many times as much as if they were independent.
constexpr double kStandardErrors = 3;
// The share of requests that may miss for lack of workers. The rest of what the targets allow goes
// to requests that no fleet could help, and to the minutes for which new workers are late.
constexpr double kAllowedMisses = 0.03;
// Users who have just joined bring cold prompts, and a replay at a higher rate has too many of
// those. So while load grows, prefill ranks that are idle this much may miss this share instead.
constexpr double kMostlyIdle = 0.7;
constexpr double kMissesWhileIdle = 0.1;
// A fleet on which this share of the requests miss needlessly has collapsed.
constexpr double kCollapse = 0.2;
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

std::size_t count_judged(std::span<const double> arrivals, double end, bool is_growing) {
  const auto recent = static_cast<std::size_t>(
      arrivals.end() -
      std::ranges::lower_bound(arrivals, end - (is_growing ? kJudgedSeconds / 2 : kJudgedSeconds)));
  const std::size_t least = is_growing ? kLeastJudged / 2 : kLeastJudged;
  return std::min(std::clamp(recent, least, kMostJudged), arrivals.size());
}

double rate_of_older_half(std::span<const double> arrivals) {
  const std::span<const double> half = arrivals.first((arrivals.size() + 1) / 2);
  return static_cast<double>(half.size()) / std::max(half.back() - half.front(), kLeastRateSeconds);
}

double share_of(std::size_t part, std::size_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

// How far chance can raise the share of so many requests that miss.
double chance_of(double share, std::size_t requests) {
  return kStandardErrors * std::sqrt(share / static_cast<double>(requests));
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

// Takes a replay's fleet down to `ranks`, once.
class Removal final : public replay::Scaler {
 public:
  Removal(const Counts& ranks, Duration delay) : ranks_(ranks), delay_(delay) {}

  Counts decide(const replay::FleetView& /*fleet*/, TimePoint /*now*/) override {
    delay_ = Window::kSpan;
    return ranks_;
  }
  Duration interval() const override { return delay_; }

 private:
  Counts ranks_;
  Duration delay_;
};

}  // namespace

Workload::Workload(const Window& window, const replay::Scenario& scenario, TimePoint now,
                   Duration lead)
    : scenario_(scenario) {
  const TimePoint until = known_until(window, now);
  // The slowest requests are also the largest, and the latest of them have not ended. Earlier ones
  // stand in for those, by counting as if they had come only this long before their end.
  const auto known_from = [&](const Window::Entry& entry) {
    return std::max(entry.served.arrival, std::min(entry.served.end, now) - (now - until));
  };
  const auto seconds_at = [&](TimePoint time) { return to_seconds(time - window.since()); };
  Entries entries;
  std::vector<double> arrivals;
  for (const Window::Entry& entry : window.entries()) {
    if (entry.served.arrival > until) continue;
    entries.push_back(&entry);
    arrivals.push_back(seconds_at(known_from(entry)));
  }
  if (entries.empty()) return;
  std::ranges::sort(arrivals);

  const double end = std::max(seconds_at(until), 1e-3);
  rate_ = forecast_rate(arrivals, end, to_seconds(now - until + lead));
  const double present_rate = forecast_rate(arrivals, end, 0);
  is_growing_ = rate_ > present_rate;
  const std::size_t judged = count_judged(arrivals, end, is_growing_);
  const std::size_t played = std::min(judged + judged / kJudgedPerLeadIn, entries.size());
  busiest_rate_ = std::max(present_rate, rate_of_older_half(std::span(arrivals).last(judged)));

  // Only the stand-ins are moved, so that a conversation's turns stay in order.
  const double begin = arrivals[arrivals.size() - played];
  const auto time_of = [&](const Window::Entry* entry) {
    const double arrival = seconds_at(entry->served.arrival);
    const double moved = seconds_at(known_from(*entry));
    return arrival < begin && moved >= begin ? moved : arrival;
  };
  std::ranges::sort(entries, {}, [&](const Window::Entry* entry) {
    return std::tuple(time_of(entry), entry->served.end, entry->prompt_tokens);
  });
  std::ranges::transform(entries, arrivals.begin(), time_of);
  set_limits(make_trace(entries, at_steady_rate(std::span(arrivals).last(played), end, rate_)),
             judged);
  note_observed(std::span(entries).last(judged), now);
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
  // A prompt that is too slow alone also holds up those that extend it, on a fleet of any size.
  boost::unordered_flat_map<std::uint64_t, TimePoint> late_blocks;  // when each could be ready
  for (const Window::Entry* entry : entries) {
    auto [turn, hit] = traffic.add(
        {.prompt_tokens = entry->prompt_tokens,
         .output_tokens = entry->served.output_tokens,
         .failed = entry->served.failed,
         .cached_tokens = entry->served.cached_tokens.value_or(0),
         .blocks = replay::coarsen(entry->blocks, entry->block_size, trace_.block_size)});
    const std::size_t left = entries.size() - at_best.size();
    const TimePoint arrival = entry->served.arrival;
    const std::size_t known = hit / trace_.block_size;
    const auto awaited = known > 0 ? late_blocks.find(turn.blocks[known - 1]) : late_blocks.end();
    const TimePoint ready =
        (awaited == late_blocks.end() ? arrival : std::max(arrival, awaited->second)) +
        timing.prefill_overhead() + timing.prefill(turn.prompt_tokens - hit, hit);
    if (to_seconds(ready - arrival) > scenario_.first_token_target.value_or(HUGE_VAL)) {
      for (const std::uint64_t block : std::span(turn.blocks).subspan(known))
        late_blocks.emplace(block, ready);
    }
    at_best.push_back(
        {.first_token =
             to_seconds(ready - arrival) +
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
// where chance moves it least.
void Workload::set_limits(std::span<const Served> at_best, std::size_t judged) {
  const Targets targets = scenario_.targets();
  const auto missing = [&](const Targets& some) {
    const auto misses = [&](const Served& request) { return !some.met_by(request); };
    return share_of(std::ranges::count_if(at_best, misses), at_best.size());
  };
  slow_prompts_ = missing({.first_token = targets.first_token});
  slow_replies_ = missing({.token_gap = targets.token_gap});
  bound_to_miss_ = missing(targets);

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
    if (entry.served.end > end - kLately)
      latest.add(entry.served, entry.prompt_tokens, scenario_.targets(), limits_[i]);
  }
  observed_ = all.figures();
  const double allowed = 1 - Targets::kShare;
  has_missed_lately_ = latest.requests > 0 && share_of(latest.past_limit, latest.requests) >
                                                  allowed + chance_of(allowed, latest.requests);
}

// At a high rate the trace is over before long replies have filled the ranks. So this works out
// where they would settle, by Little's law: what runs at once is what arrives in a reply's time.
bool Workload::overloads_decode(const Counts& ranks, double load) const {
  double steps = 0;
  double prompt_steps = 0;  // tokens, times the steps for which they are held
  double output_steps = 0;
  for (const replay::Conversation& conversation : trace_.conversations) {
    const replay::Turn& turn = conversation.turns.front();
    const auto output = static_cast<double>(turn.output_tokens);
    steps += output;
    prompt_steps += output * static_cast<double>(turn.prompt_tokens);
    output_steps += output * output;
  }
  // Makes a sum over the trace into what comes to one rank in a second.
  const double share =
      rate_ * load / static_cast<double>(trace_.conversations.size() * (ranks.decode + ranks.both));
  // The gap is `a + b × running tokens`, and those are `share × prompt_steps × gap`.
  const timing::TimingModel& timing = scenario_.timing;
  const double slack = 1 - timing.decode_seconds_per_token * share * prompt_steps;
  if (slack <= 0) return true;
  const double gap = timing.decode_step_seconds / slack;
  const auto exceeds = [&](double sum, std::optional<std::size_t> limit) {
    return limit && share * sum * gap > kMostDecodeUse * static_cast<double>(*limit);
  };
  const auto is_too_slow = [&](const Targets& limit) { return !limit.met_by({.token_gap = gap}); };
  return exceeds(steps, scenario_.max_running) ||
         exceeds(prompt_steps + output_steps, scenario_.decode_tokens) ||
         2 * std::ranges::count_if(limits_, is_too_slow) > std::ssize(limits_);
}

Trial Workload::replay(const Counts& ranks, double load, const Counts& before) const {
  Counts at_start;
  for (const Role role : routing::kRoles) at_start[role] = std::max(ranks[role], before[role]);
  replay::Scenario scenario = scenario_;
  scenario.set_ranks(at_start);
  scenario.speed = load;
  // More load means more conversations, whereas a faster replay only has the same ones come back
  // sooner. Smaller caches make up for that, and larger ones for traffic from before a fall.
  scenario.cache_share = busiest_rate_ / (rate_ * load);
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
  const double removed_at = trace_.conversations[lead_in].turns.front().delay / load;
  Removal removal(ranks, from_seconds(removed_at));
  const replay::Report report =
      replay::simulate(trace_, scenario, {.on_end = on_end, .scaler = &removal});
  const double misses = share_of(tally.past_limit, tally.requests);
  // The report's utilization leaves out the lull after the last burst, and is spread over the ranks
  // that were removed too.
  const double seconds = static_cast<double>(trace_.conversations.size()) / (rate_ * load);
  const double removed = share_of(at_start.prefill + at_start.both, ranks.prefill + ranks.both) - 1;
  const double busy = report.prefill_utilization * (busy_until + removed * removed_at) / seconds;
  const bool fills_decode = overloads_decode(ranks, load);
  // A queue that grows without end can do so too slowly for a short replay to show.
  const bool is_saturated = busy > 1 || fills_decode;
  double tolerated = kAllowedMisses + chance_of(kAllowedMisses, tally.requests);
  if (is_growing_ && ranks.both == 0 && 1 - busy > kMostlyIdle)
    tolerated = std::max(tolerated, kMissesWhileIdle);
  return {.passes = misses <= kAllowedMisses && !is_saturated,
          .fails_clearly = misses > tolerated || is_saturated,
          .collapses = misses > kCollapse || fills_decode,
          .figures = tally.figures(),
          .ranks = ranks.prefill + ranks.decode + ranks.both,
          .lateness = tally.lateness / static_cast<double>(tally.requests)};
}

}  // namespace baton::sizing
