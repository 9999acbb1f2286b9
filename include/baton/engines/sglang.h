#pragma once

#include <string>
#include <string_view>

#include "baton/engines/leg.h"
#include "baton/engines/worker_facts.h"
#include "baton/routing/kv_event.h"

// SGLang's native protocol, which baton-worker speaks too.
namespace baton::engines::sglang {

inline constexpr std::string_view kGeneratePath = "/generate";
inline constexpr std::string_view kAbortPath = "/abort_request";
inline constexpr std::string_view kFactsPath = "/server_info";
inline constexpr std::string_view kHealthPath = "/health";

// Reads the body of kFactsPath. That holds the worker's API keys, so errors never quote it.
Result<WorkerFacts> read_facts(std::string_view body);

// A room that is never 0, which SGLang takes for "not yet", and that agrees with the rank it
// would derive from the room by itself.
std::uint64_t choose_room(std::uint64_t random, std::size_t prefill_rank, std::size_t ranks);

// A leg's body is this, then the prompt's ids as a JSON list, then kBodyEnd. Both legs can thus
// share one copy of the ids.
std::string write_body_start(const LegRequest& leg);
inline constexpr std::string_view kBodyEnd = "}";

std::string write_abort(std::string_view leg_id);

// The error in a response whose status is not 200.
Error read_refusal(int status, std::string_view body);

// Reads one leg's event stream, whether its frames are incremental or cumulative.
class FrameReader {
 public:
  explicit FrameReader(std::size_t prompt_tokens) : prompt_tokens_(prompt_tokens) {}

  // `data` is one event, up to the one with a finish reason. An abort is an error.
  Result<Frame> read(std::string_view data);

 private:
  std::size_t prompt_tokens_;
  std::size_t tokens_seen_ = 0;
};

struct EventBatch {
  std::vector<routing::KvEvent> events;
  std::size_t unreadable = 0;  // events that were skipped as unknown or malformed
};

// Decodes a ZeroMQ message's payload.
Result<EventBatch> read_events(std::string_view payload, std::size_t block_size);

}  // namespace baton::engines::sglang
