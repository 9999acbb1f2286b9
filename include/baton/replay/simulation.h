#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "baton/replay/scaler.h"
#include "baton/replay/trace.h"
#include "baton/routing/decision.h"
#include "baton/routing/settings.h"
#include "baton/timing/timing_model.h"

namespace baton::replay {

// A fleet of single ranks, and how fast the trace is played at it.
struct Scenario {
  routing::Settings routing;
  std::size_t prefill_ranks = 8;
  std::size_t decode_ranks = 8;
  std::size_t both_ranks = 0;
  std::size_t cache_tokens = 1'500'000;  // of each rank that keeps a cache
  double speed = 1;                      // divides every delay of the trace
  std::uint64_t seed = 1;

  timing::TimingModel timing;
  // With this, a step takes up to that many tokens from the waiting prompts. Without, one prompt.
  std::optional<std::size_t> chunk_tokens;
  double noise = 0;            // the relative standard deviation of every duration
  std::size_t slow_ranks = 0;  // prefill ranks that take `slowdown` times as long
  double slowdown = 2;
  // Of each rank that decodes. As in SGLang, a prefill waits until its decode rank has room.
  std::optional<std::size_t> decode_tokens;
  std::optional<std::size_t> max_running;
  double transfer_seconds_per_token = 0;
  // What the ranks can do beside a hand-off. With either, decode ranks keep a cache.
  bool prefill_on_decode = false;
  std::optional<double> fetch_seconds_per_token;
  bool both_take_handoffs = false;
  double cache_share = 1;  // of a rank's memory, the part that keeps prefixes

  std::optional<double> first_token_target;  // that for the gap is in `routing`
  double startup_seconds = 120;              // of a rank that a scaler adds

  Counts ranks() const { return {prefill_ranks, decode_ranks, both_ranks}; }
  void set_ranks(const Counts& ranks) {
    prefill_ranks = ranks.prefill;
    decode_ranks = ranks.decode;
    both_ranks = ranks.both;
  }
  Targets targets() const { return {first_token_target, routing.token_gap}; }
};

struct Latency {
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
};

struct TokenGap {
  double mean = 0;
  double p99 = 0;
};

// What a scaler did.
struct Scaling {
  struct Change {
    double seconds = 0;  // from the start
    Counts ranks;
  };

  // Up to the last arrival. A rank counts from its order until its last request has ended.
  double rank_hours = 0;
  std::vector<Change> changes;  // the first is the fleet at the start
};

struct Report {
  std::size_t requests = 0;
  std::size_t rejected = 0;
  double hit_rate = 0;             // of all prompt tokens, those of rejected requests included
  double prefill_utilization = 0;  // up to the last first token
  double requests_per_second = 0;  // up to the last arrival
  Latency ttft;                    // in seconds
  TokenGap token_gap;
  std::array<std::size_t, routing::kWayNames.size()> ways{};  // the requests that took each
  double within_targets = 0;                                  // the share of all requests
  std::optional<Scaling> scaling;
};

struct Hooks {
  // Is told of each request as it ends, with the index of its conversation.
  std::function<void(std::size_t, const Served&)> on_end;
  // With one, the scenario's fleet is only that at the start.
  Scaler* scaler = nullptr;
};

// Plays a trace through the daemon's own router, in virtual time. The same inputs give the same
// report.
Report simulate(const Trace& trace, const Scenario& scenario, const Hooks& hooks = {});

}  // namespace baton::replay
