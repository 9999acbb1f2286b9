#pragma once

#include <fmt/format.h>

#include "baton/engines/adapter.h"

namespace baton::engines {

// vLLM's protocol, with a connector whose prefill side answers with a ticket, such as NIXL's two
// or our own BatonConnector.
class Vllm final : public Adapter {
 public:
  static constexpr std::string_view kTokenPath = "/inference/v1/generate";

  Vllm()
      : Adapter({.name = "vllm",
                 .owner = "vllm",
                 .config_keys = {"repages", "takes_handoffs", "p2p_port"},
                 .legs_run_in_turn = true,
                 .load_path = "/metrics",
                 .lower_priority_first = true,
                 .hit_report_advice = "start it with --enable-prompt-tokens-details",
                 .fields = {"n", "use_beam_search", "echo", "prompt_logprobs", "logprob_token_ids",
                            "return_token_ids", "return_tokens_as_token_ids", "bad_words",
                            "allowed_token_ids", "repetition_detection", "thinking_token_budget",
                            "include_reasoning", "watermarking", "include_stop_str_in_output",
                            "vllm_xargs", "structured_outputs", "documents",
                            "add_generation_prompt", "add_special_tokens"},
                 .chat_fields = {"tools", "tool_choice", "chat_template"}}) {}

  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;
  std::vector<routing::ReportedLoad> read_load(std::string_view body,
                                               const WorkerFacts& facts) const override;
  std::optional<Call> write_release(const Leg& prefill, const Ticket& ticket) const override;
  std::optional<Call> write_after_refusal(const Leg& decode) const override;
  std::optional<Call> write_decode_trial(const WorkerFacts& facts) const override;
  std::optional<std::string> judge_decode_trial(Json reply) const override;

 private:
  Call write_generation(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_generation_reader(const Leg& leg) const override;
  void add_pooling_fields(const Leg& leg, JsonWriter& json, Call& call) const override;
};

// What both legs of an attempt call their transfer.
inline std::string transfer_id_of(const AttemptFacts& attempt) {
  return fmt::format("baton-{:016x}", attempt.random);
}

}  // namespace baton::engines
