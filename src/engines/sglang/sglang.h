#pragma once

#include "baton/engines/adapter.h"

namespace baton::engines {

// SGLang's protocol, which baton-worker speaks too.
class Sglang final : public Adapter {
 public:
  std::span<const Probe> probes() const override;
  WorkerFacts read_facts(const Answers& answers, const WorkerClaims& claims,
                         std::string_view model_type) const override;

  std::string_view load_path() const override { return "/v1/loads"; }
  std::vector<routing::ReportedLoad> read_load(std::string_view body,
                                               const WorkerFacts& facts) const override;
  // Prefill does not start until decode has reserved its pages.
  bool legs_run_in_turn() const override { return false; }
  Call write_call(const Leg& leg) const override;
  std::unique_ptr<LegReader> make_reader(const Leg& leg) const override;
  std::optional<Call> write_abort(const Leg& leg) const override;
};

}  // namespace baton::engines
