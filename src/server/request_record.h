#pragma once

#include <optional>
#include <string>

#include "baton/fleet/fleet.h"
#include "baton/generation/outcome.h"
#include "baton/net/http_message.h"

namespace baton::server {

// What became of one request, for the metrics and the log. It holds no prompt text.
struct RequestRecord {
  // Keeps the client's own x-request-id, if that is safe to repeat in a header and a log.
  explicit RequestRecord(const net::HttpMessage& request);

  void note_request(std::string_view model_name, const engines::Job& job);
  void note_route(const fleet::Assignment& assignment);
  bool failed_on_worker() const {
    return prefill && !outcome && http_status(outcome.error().kind) >= 500;
  }
  std::string describe() const;

  std::string id;
  TimePoint received = Clock::now();
  std::string_view model;         // empty until the request has been read
  std::string passthrough_cause;  // empty in tokens mode
  std::optional<fleet::Target> prefill;
  std::optional<fleet::Target> decode;
  std::size_t predicted_hit = 0;
  std::optional<Duration> time_to_first_token;
  generation::Usage usage;
  Result<> outcome;
};

}  // namespace baton::server
