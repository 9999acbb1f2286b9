#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// SGLang's protocol, which baton-worker speaks too.
class Sglang final : public Adapter {
 public:
  // Its legs run at once: prefill does not start until decode has reserved its pages.
  Sglang()
      : Adapter({.name = "sglang",
                 .detection_path = "/server_info",
                 .config_keys = {"admin_key_file", "takes_handoffs"},
                 .load_path = "/v1/loads",
                 .hit_report_advice = "start it with --enable-cache-report",
                 .fields = {"n", "return_token_ids", "watermark", "custom_params",
                            "return_hidden_states", "no_stop_trim", "stop_regex",
                            "custom_logit_processor", "regex", "ebnf"},
                 .chat_fields = {"tools", "tool_choice", "return_prompt_token_ids"},
                 .completion_fields = {"echo", "include_reasoning", "json_schema", "documents",
                                       "add_generation_prompt"}}) {}

  bool recognises(Json answer) const override { return answer["max_req_input_len"].is_set(); }
  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;
  std::vector<routing::ReportedLoad> read_load(std::string_view body,
                                               const WorkerFacts& facts) const override;
  std::optional<Call> write_abort(const Leg& leg) const override;

 private:
  Call write_generation(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_generation_reader(const Leg& leg) const override;
  void add_pooling_fields(const Leg& leg, JsonWriter& json, Call& call) const override;
};

}  // namespace baton::engines
