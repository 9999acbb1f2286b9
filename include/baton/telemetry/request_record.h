#pragma once

#include <optional>
#include <string>

#include "baton/models/served_model.h"
#include "baton/net/http_message.h"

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

  std::array<std::uint32_t, kBounds.size() + 1> counts{};
  double seconds = 0;
};

// What became of one request, for the metrics, the log and /requests. It holds no prompt text.
struct RequestRecord {
  // Keeps the client's own x-request-id, if that is safe to repeat in a header and a log.
  explicit RequestRecord(const net::HttpMessage& request);

  // `work` is that of its first prompt.
  void note_work(const config::ModelEntry& served, const dispatch::Work& work,
                 std::size_t prompt_tokens);
  void note_route(routing::Route chosen, std::shared_ptr<const fleet::Roster> workers);
  const fleet::WorkerConfig& worker_at(const routing::Placement& placement) const {
    return roster->workers[placement.worker]->config;
  }
  bool failed_on_worker() const {
    return route && !outcome && http_status(outcome.error().kind) >= 500;
  }
  std::string describe() const;

  std::string id;
  std::string traceparent;  // empty unless the client gave a valid one
  std::string tenant;
  std::string model;  // empty until the request has been read
  routing::Policy policy{};
  std::string passthrough_cause;                // empty in tokens mode
  bool shows_first_token = true;                // if not, its first output is the whole reply
  std::optional<routing::Route> route;          // of its first choice
  std::shared_ptr<const fleet::Roster> roster;  // which that refers to
  std::size_t predicted_hit = 0;                // of all its prompts
  std::optional<std::size_t> reported_hit;
  std::size_t retries = 0;
  generation::Usage usage;
  TokenGaps gaps;
  Result<> outcome;

  TimePoint received = Clock::now();
  std::optional<TimePoint> prepared;
  std::optional<TimePoint> routed;
  std::optional<TimePoint> first_output;
  std::optional<TimePoint> ended;
};

}  // namespace baton::telemetry
