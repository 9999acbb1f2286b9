#pragma once

#include <numeric>
#include <optional>
#include <string>

#include "baton/chat/reply.h"
#include "baton/models/served_model.h"

namespace baton::telemetry {

// A histogram of the time between output tokens. It is the request's own until that ends, so a
// token takes no lock.
struct TokenGaps {
  static constexpr std::array kBounds{0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.25, 1.0, 5.0};

  // Tokens that come together share the wait.
  void add(Duration wait, std::size_t tokens) {
    seconds += to_seconds(wait);
    const double gap = to_seconds(wait) / static_cast<double>(tokens);
    counts.at(std::ranges::lower_bound(kBounds, gap) - kBounds.begin()) += tokens;
  }

  std::optional<double> mean() const {
    const double tokens = std::accumulate(counts.begin(), counts.end(), 0.0);
    return tokens > 0 ? std::optional(seconds / tokens) : std::nullopt;
  }

  std::array<std::uint32_t, kBounds.size() + 1> counts{};
  double seconds = 0;
};

// What became of one request to the clients' port. The metrics, the log, the spans and /requests
// are all made from it. It holds no text of a prompt, a reply or a key.
struct RequestRecord {
  // `work` is that of its first prompt.
  void note_work(const config::ModelEntry& served, const dispatch::Work& work,
                 std::size_t prompt_tokens);
  void note_route(routing::Route chosen, std::shared_ptr<const fleet::Roster> workers);
  const fleet::WorkerConfig& worker_at(const routing::Placement& placement) const {
    return roster->workers[placement.worker]->config;
  }

  std::string_view outcome_name() const { return outcome ? "ok" : to_string(outcome.error().kind); }
  std::string_view reason_name() const {
    return routing::kReasonNames.at(std::to_underlying(route->explanation.reason));
  }
  bool is_our_failure() const { return !outcome && http_status(outcome.error().kind) >= 500; }
  // Whether workers have spent anything on it. A client that leaves during a prefill has still
  // caused that.
  bool was_served() const;
  // Nothing if we failed it before its client had any output.
  generation::Usage billed_usage() const;
  // In seconds. In passthrough only a stream shows it.
  std::optional<double> time_to_first_token() const;
  // Nothing if there is no such target, or the request says nothing about it.
  std::optional<bool> meets_first_token_target() const;
  std::optional<bool> meets_token_gap_target() const;

  std::string id;
  std::optional<TraceId> trace;
  std::string endpoint;        // one of our own routes or "other", and never a client's path
  bool is_generation = false;  // the fields after `tenant` are only for these
  int status = 0;              // a stream that fails later keeps its 200
  Result<> outcome;
  bool is_authorized = false;
  std::string tenant;
  std::string model;  // empty until the request has been read
  replay::Targets targets;
  routing::Policy policy{};
  std::string passthrough_cause;                // empty in tokens mode
  bool shows_first_token = true;                // if not, its first output is the whole reply
  std::optional<routing::Route> route;          // of its first choice
  std::shared_ptr<const fleet::Roster> roster;  // which that refers to
  std::size_t predicted_hit = 0;                // of all its prompts
  std::optional<std::size_t> reported_hit;
  std::size_t retries = 0;
  generation::Usage usage;
  std::vector<chat::Finish> finishes;  // of the choices, where we know them
  TokenGaps gaps;

  TimePoint arrived = Clock::now();  // its head
  TimePoint received = arrived;      // its body
  std::optional<TimePoint> preparing;
  std::optional<TimePoint> prepared;
  std::optional<TimePoint> routed;
  std::optional<TimePoint> first_output;
  std::optional<TimePoint> ended;
};

}  // namespace baton::telemetry
