#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// vLLM's protocol, with a connector whose decode side pulls the cache, such as NixlConnector or
// our own BatonConnector.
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
  Call write_call(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_reader(const Leg& leg) const override;
  std::optional<Call> write_release(const Leg& prefill, const Ticket& ticket) const override;
};

}  // namespace baton::engines
