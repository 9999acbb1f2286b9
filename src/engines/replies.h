#pragma once

#include <memory>

#include "baton/base/json.h"
#include "baton/engines/leg.h"

// What the engines' readers of replies have in common.
namespace baton::engines {

// A reader that works on parsed events, and whose steps throw a Failure.
class JsonLegReader : public LegReader {
 public:
  Result<Frame> read(std::string_view data) override;

  // `event` is not an error.
  virtual Frame read_event(Json event) = 0;

 protected:
  // Whether the output is whole, so that the reply may end here.
  virtual bool is_finished() const { return false; }
};

// For a worker that breaks its protocol.
[[noreturn]] void throw_upstream(std::string message);

Error engine_error(std::optional<std::int64_t> status, std::string_view message);

TokenId read_token(Json id);
double read_logprob(Json value);
// From an OpenAI `usage` object. Engines leave it out unless they are started with a flag.
std::optional<std::size_t> read_cached_tokens(Json usage);
// Throws if an OpenAI choice's finish reason says that it was cut off.
std::optional<generation::FinishReason> read_finish_reason(Json choice);

std::vector<TokenId> read_token_list(Json ids);
// Throws unless a report has logprobs for every token of the leg's prompt but the first.
void require_prompt_logprobs(const Leg& leg, const PromptReport& report);

// For embeddings and ranks.
std::unique_ptr<JsonLegReader> make_pooling_reader(const Leg& leg);
// For token ids in OpenAI's envelope, as vLLM and TensorRT-LLM send them.
std::unique_ptr<JsonLegReader> make_choice_reader(const Leg& leg);
// For passthrough.
std::unique_ptr<JsonLegReader> make_relay_reader(const Leg& leg);
// One of those two, by the job's mode.
std::unique_ptr<JsonLegReader> make_output_reader(const Leg& leg);

}  // namespace baton::engines
