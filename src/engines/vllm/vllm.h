#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// vLLM's protocol, with a connector whose decode side pulls the cache, such as NixlConnector or
// our own BatonConnector.
class Vllm final : public Adapter {
 public:
  static constexpr std::string_view kTokenPath = "/inference/v1/generate";

  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;

  std::string_view load_path() const override { return "/metrics"; }
  std::vector<routing::ReportedLoad> read_load(std::string_view body,
                                               const WorkerFacts& facts) const override;
  bool legs_run_in_turn() const override { return true; }
  Call write_call(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_reader(const Leg& leg) const override;
  std::optional<Call> write_release(const Leg& prefill, const Ticket& ticket) const override;
};

}  // namespace baton::engines
