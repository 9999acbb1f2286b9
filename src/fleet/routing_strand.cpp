#include "routing_strand.h"

namespace baton::fleet {

RoutingStrand::RoutingStrand(const FleetConfig& config,
                             std::optional<std::size_t> model_context_tokens)
    : model_context_tokens_(model_context_tokens),
      router_(config.policy, config.workers.size()),
      workers_(config.workers.size()) {
  for (const WorkerConfig& worker : config.workers) {
    statuses_.push_back({.config = worker, .down_because = "not contacted yet"});
  }
}

RoutingStrand::Summary RoutingStrand::summary() const {
  const std::scoped_lock lock(summary_mutex_);
  return summary_;
}

void RoutingStrand::set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed) {
  const engines::WorkerFacts& facts = worker->facts;
  routing::WorkerSpec spec{
      .role = facts.role,
      .ranks = facts.ranks,
      .block_size = cache_is_followed ? std::optional(facts.block_size) : std::nullopt,
      .max_prompt_tokens = facts.max_prompt_tokens,
      .context_tokens = facts.context_tokens.value_or(
          model_context_tokens_.value_or(facts.max_prompt_tokens + 1)),
      .layout = facts.layout};
  strand_.post([this, worker = std::move(worker), spec = std::move(spec)] {
    workers_[worker->id] = worker;
    statuses_[worker->id].down_because.reset();
    router_.set_up(worker->id, spec);
    publish_summary();
  });
}

void RoutingStrand::set_down(routing::WorkerId worker, std::string reason) {
  strand_.post([this, worker, reason = std::move(reason)] {
    statuses_[worker].down_because = reason;
    router_.set_down(worker);
    publish_summary();
  });
}

void RoutingStrand::apply(routing::WorkerId worker, std::size_t rank,
                          std::vector<routing::KvEvent> events) {
  strand_.post(
      [this, worker, rank, events = std::move(events)] { router_.apply(worker, rank, events); });
}

net::Task<Result<Assignment>> RoutingStrand::route(
    std::shared_ptr<const routing::PromptBlocks> prompt, std::optional<std::size_t> output_tokens) {
  return strand_.run([this, prompt = std::move(prompt), output_tokens]() -> Result<Assignment> {
    auto decision = router_.route(prompt, output_tokens, Clock::now());
    if (!decision) return std::unexpected(decision.error());
    return to_assignment(std::move(*decision));
  });
}

net::Task<std::vector<WorkerStatus>> RoutingStrand::status() {
  return strand_.run([this] {
    std::vector<WorkerStatus> statuses = statuses_;
    for (routing::WorkerId id = 0; id < statuses.size(); ++id)
      statuses[id].ranks = router_.status(id);
    return statuses;
  });
}

Assignment RoutingStrand::to_assignment(routing::Decision decision) {
  const auto target = [this](const routing::Placement& placement) {
    return Target{workers_[placement.worker], placement.rank};
  };
  return {.prefill = target(decision.prefill),
          .decode = decision.decode ? std::optional(target(*decision.decode)) : std::nullopt,
          .predicted_hit = decision.predicted_hit,
          .output_room = decision.output_room,
          .prefill_load = Lease(strand_, std::move(decision.prefill_booking)),
          .decode_load = Lease(strand_, std::move(decision.decode_booking))};
}

void RoutingStrand::publish_summary() {
  Summary summary{router_.ready(), router_.block_sizes()};
  const std::scoped_lock lock(summary_mutex_);
  summary_ = std::move(summary);
}

}  // namespace baton::fleet
