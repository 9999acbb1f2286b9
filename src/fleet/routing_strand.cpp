#include "routing_strand.h"

#include "baton/base/log.h"
#include "baton/engines/events.h"

namespace baton::fleet {
namespace {

routing::WorkerSpec spec_of(const Worker& worker, bool cache_is_followed) {
  const engines::WorkerFacts& facts = worker.facts;
  routing::WorkerSpec spec{.role = worker.config.role,
                           .ranks = facts.ranks,
                           .pinnable = facts.pinnable,
                           .events_show_salt = facts.events_show_salt,
                           .context_tokens = *facts.context_tokens,
                           .layout = facts.layout};
  spec.max_prompt_tokens =
      std::min(facts.max_prompt_tokens.value_or(SIZE_MAX), spec.context_tokens - 1);
  if (cache_is_followed) spec.block_size = engines::block_size_for(facts.event_page_size);
  return spec;
}

}  // namespace

RoutingStrand::RoutingStrand(const FleetConfig& config)
    : router_(config.routing, config.workers.size()) {
  for (const WorkerConfig& worker : config.workers) {
    statuses_.push_back({.config = worker, .down_because = "not contacted yet"});
  }
  publish_roster();
}

std::shared_ptr<const Roster> RoutingStrand::roster() const {
  const std::scoped_lock lock(roster_mutex_);
  return roster_;
}

void RoutingStrand::set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed) {
  strand_.post([this, worker = std::move(worker), cache_is_followed] {
    statuses_[worker->id] = {worker->config, worker, std::nullopt, cache_is_followed};
    router_.set_up(worker->id, spec_of(*worker, cache_is_followed));
    log_mismatches(*worker);
    publish_roster();
  });
}

void RoutingStrand::update(std::shared_ptr<const Worker> worker) {
  strand_.post([this, worker = std::move(worker)] {
    statuses_[worker->id].worker = worker;
    publish_roster();
  });
}

void RoutingStrand::set_down(routing::WorkerId worker, std::string reason) {
  strand_.post([this, worker, reason = std::move(reason)] {
    statuses_[worker].down_because = reason;
    router_.set_down(worker);
    publish_roster();
  });
}

void RoutingStrand::apply(routing::WorkerId worker, std::size_t rank,
                          std::vector<routing::KvEvent> events) {
  strand_.post(
      [this, worker, rank, events = std::move(events)] { router_.apply(worker, rank, events); });
}

net::Task<Result<Assignment>> RoutingStrand::route(routing::Request request) {
  return strand_.run([this, request = std::move(request)]() -> Result<Assignment> {
    auto decision = router_.route(request, Clock::now());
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
    return Target{statuses_[placement.worker].worker, placement.rank};
  };
  return {.prefill = target(decision.prefill),
          .decode = decision.decode ? std::optional(target(*decision.decode)) : std::nullopt,
          .predicted_hit = decision.predicted_hit,
          .output_room = decision.output_room,
          .prefill_load = Lease(strand_, std::move(decision.prefill_booking)),
          .decode_load = Lease(strand_, std::move(decision.decode_booking))};
}

// Once for each two layouts, however many workers have them and however often those restart.
void RoutingStrand::log_mismatches(const Worker& newcomer) {
  for (const WorkerStatus& status : statuses_) {
    if (!status.worker) continue;
    const bool prefills = newcomer.config.role == Role::prefill;
    const Worker& prefill = prefills ? newcomer : *status.worker;
    const Worker& decode = prefills ? *status.worker : newcomer;
    if (prefill.config.role != Role::prefill || decode.config.role != Role::decode) continue;
    const auto property = routing::mismatch(prefill.facts.layout, decode.facts.layout);
    if (!property) continue;
    const std::string first = prefill.facts.layout.describe();
    const std::string second = decode.facts.layout.describe();
    if (!logged_mismatches_.insert(first + second).second) continue;
    log::warning(
        "prefill workers like {} ({}) are never paired with decode workers like {} ({}): they "
        "differ in {}",
        prefill.config.url(), first, decode.config.url(), second, *property);
  }
}

void RoutingStrand::publish_roster() {
  std::vector<std::shared_ptr<const Worker>> workers;
  workers.reserve(statuses_.size());
  for (const WorkerStatus& status : statuses_) workers.push_back(status.worker);
  auto roster = std::make_shared<Roster>(std::move(workers), router_.specs());
  const std::scoped_lock lock(roster_mutex_);
  roster_ = std::move(roster);
}

}  // namespace baton::fleet
