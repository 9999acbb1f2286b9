#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// The protocol of TensorRT-LLM's trtllm-serve, with the context leg first.
class Trtllm final : public Adapter {
 public:
  Trtllm()
      : Adapter({.name = "trtllm",
                 .owner = "tensorrt_llm",
                 .config_keys = {"signing_key_file", "ranks", "block_size", "kv_cache_dtype",
                                 "honours_salt", "guided_decoding", "adapters"},
                 .legs_run_in_turn = true,
                 .events_path = "/kv_cache_events",
                 .lists_adapters = false,
                 .tokenize_path = "/_internal/tokenize",
                 .tokenizes_chats = false,
                 .hit_report_advice = "a newer release does",
                 .fields = {"n", "best_of", "use_beam_search", "echo", "thinking_token_budget",
                            "include_stop_str_in_output", "documents", "add_generation_prompt",
                            "add_special_tokens"},
                 .chat_fields = {"tools", "tool_choice", "chat_template"},
                 .completion_fields = {"include_reasoning"}}) {}

  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;

  WorkerFacts presume_facts(const WorkerClaims& claims,
                            std::string_view model_type) const override {
    return read_facts({}, claims, model_type);
  }

  std::unique_ptr<PolledEvents> make_event_reader(std::size_t page_size) const override;
  IdUse id_use(const Job& job, const WorkerFacts& facts) const override;
  void assign_blame(const Leg& leg, Error& error) const override;

 private:
  Call write_generation(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_generation_reader(const Leg& leg) const override;
};

}  // namespace baton::engines
