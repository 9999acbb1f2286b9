#include <algorithm>

#include "baton/base/json_writer.h"

#include "replies.h"
#include "trtllm/trtllm.h"

namespace baton::engines {
namespace {

// Keys that we do not know are kept.
std::string write_generation_params(Json context_params, const Job& job) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().field("request_type", "generation_only");
  for (const auto& [key, value] : context_params.members()) {
    // Given our ids, context has no rendered prompt to tell the mode by. An older release neither
    // lists this key nor takes it.
    if (key == "resolved_thinking" && !value.is_set() && job.opens_reasoning) {
      json.field(key, *job.opens_reasoning);
    } else if (key != "request_type") {
      json.key(key).raw(value.text());
    }
  }
  json.end_object();
  return text;
}

class ContextReader final : public JsonLegReader {
 public:
  explicit ContextReader(const Leg& leg) : leg_(leg) {}

  Frame read_event(Json reply) override {
    const std::vector<Json> choices = reply["choices"].items();
    const auto reason = choices.empty() ? std::nullopt : choices[0]["finish_reason"].string();
    if (!reason) throw_upstream("the reply ended without a finish reason");
    const auto cached_tokens = read_cached_tokens(reply["usage"]);
    const Json params = choices[0]["disaggregated_params"];

    // Here "length" does not mean that the client's limit was reached. And if generation is to
    // compute the prompt's tail, context's token means nothing.
    if (reason != "length" && reason != "not_finished" && !params["remote_tail_start"].is_set()) {
      Frame frame = make_output_reader(leg_)->read_event(reply);
      frame.last = frame.ends_on_prefill = true;
      return frame;
    }
    if (!params["ctx_request_id"].is_set())
      throw_upstream("its reply has no hand-off; does it have a cache_transceiver_config?");
    Ticket ticket{write_generation_params(params, leg_.job), cached_tokens};
    if (const Json ids = reply["prompt_token_ids"]; leg_.job.ids.empty() && ids.is_array())
      ticket.prompt_ids = ids.text();
    return {.cached_tokens = cached_tokens, .last = true, .ticket = std::move(ticket)};
  }

 private:
  const Leg& leg_;
};

}  // namespace

std::unique_ptr<LegReader> Trtllm::make_generation_reader(const Leg& leg) const {
  if (leg.role == Role::prefill) return std::make_unique<ContextReader>(leg);
  return make_output_reader(leg);
}

// It answers 400 to any exception. The context worker has accepted this same request, so a refusal
// by the generation worker is its own failure, unless the prompt is too long for it.
void Trtllm::assign_blame(const Leg& leg, Error& error) const {
  if (error.kind != ErrorKind::invalid || !error.code.empty()) return;
  constexpr auto kOwnFaults = std::to_array<std::string_view>(
      {"cache transfer", "CUDA", "NCCL", "out of memory", "executor", "Executor"});
  const auto is_named = [&](std::string_view fault) { return error.message.contains(fault); };
  if (leg.role == Role::decode || std::ranges::any_of(kOwnFaults, is_named))
    error = {.kind = ErrorKind::upstream,
             .message = std::move(error.message),
             .quotation_at = error.quotation_at};
}

}  // namespace baton::engines
