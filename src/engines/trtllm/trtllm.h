#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// The protocol of TensorRT-LLM's trtllm-serve, with the context leg first.
class Trtllm final : public Adapter {
 public:
  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;

  WorkerFacts presume_facts(const WorkerClaims& claims,
                            std::string_view model_type) const override {
    return read_facts({}, claims, model_type);
  }

  bool polls_events() const override { return true; }
  bool lists_adapters() const override { return false; }
  bool takes_our_ids() const override { return true; }

  bool legs_run_in_turn() const override { return true; }
  Call write_call(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_reader(const Leg& leg) const override;
  void assign_blame(const Leg& leg, Error& error) const override;
};

}  // namespace baton::engines
