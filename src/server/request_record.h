#pragma once

#include <optional>
#include <string>

#include "baton/generation/outcome.h"
#include "baton/net/http_message.h"
#include "baton/server/config.h"

namespace baton::server {

struct PreparedRequest;

// What became of one request, for the metrics, the log and /requests. It holds no prompt text.
struct RequestRecord {
  // Keeps the client's own x-request-id, if that is safe to repeat in a header and a log.
  explicit RequestRecord(const net::HttpMessage& request);

  void note_request(const PreparedRequest& request);
  void note_route(routing::Route chosen);
  bool failed_on_worker() const {
    return route && !outcome && http_status(outcome.error().kind) >= 500;
  }
  std::string describe() const;

  std::string id;
  std::string_view tenant;
  const ModelEntry* model = nullptr;    // until the request has been read
  std::string passthrough_cause;        // empty in tokens mode
  bool shows_first_token = true;        // if not, its first output is the whole reply
  std::optional<routing::Route> route;  // of its first choice
  std::size_t predicted_hit = 0;        // of all its prompts
  std::optional<std::size_t> reported_hit;
  std::size_t retries = 0;
  generation::Usage usage;
  Result<> outcome;

  TimePoint received = Clock::now();
  std::optional<TimePoint> prepared;
  std::optional<TimePoint> routed;
  std::optional<TimePoint> first_output;
  std::optional<TimePoint> ended;
};

}  // namespace baton::server
