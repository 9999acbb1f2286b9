#pragma once

#include <cstdint>
#include <optional>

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
  std::size_t cache_tokens = 1'500'000;  // of each rank that keeps a cache
  double speed = 1;                      // divides every delay of the trace
  std::uint64_t seed = 1;

  timing::TimingModel timing;
  // With this, a step takes up to that many tokens from the waiting prompts. Without, one prompt.
  std::optional<std::size_t> chunk_tokens;
  double noise = 0;            // the relative standard deviation of every duration
  std::size_t slow_ranks = 0;  // prefill ranks that take `slowdown` times as long
  double slowdown = 2;
  // Of each decode rank. As in SGLang, a prefill waits until its decode rank has room.
  std::optional<std::size_t> decode_tokens;
  double transfer_seconds_per_token = 0;
  // What the ranks can do beside a hand-off. With either, decode ranks keep a cache.
  bool prefill_on_decode = false;
  std::optional<double> fetch_seconds_per_token;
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

struct Report {
  std::size_t requests = 0;
  std::size_t rejected = 0;
  double hit_rate = 0;             // of all prompt tokens, those of rejected requests included
  double prefill_utilization = 0;  // up to the last first token
  double requests_per_second = 0;  // up to the last arrival
  Latency ttft;                    // in seconds
  TokenGap token_gap;
  std::array<std::size_t, routing::kWayNames.size()> ways{};  // the requests that took each
};

// Plays a trace through the daemon's own router, in virtual time. The same inputs give the same
// report.
Report simulate(const Trace& trace, const Scenario& scenario);

}  // namespace baton::replay
