#include "baton/fleet/fleet.h"

#include "routing_strand.h"
#include "worker_monitor.h"

namespace baton::fleet {

void Lease::release() {
  if (strand_ == nullptr) return;
  // The job does nothing. Destroying it, on the strand, ends the booking.
  std::exchange(strand_, nullptr)->post([booking = std::move(booking_)] {});
}

Fleet::Fleet(const FleetConfig& config, std::optional<std::size_t> model_context_tokens)
    : routing_(std::make_unique<RoutingStrand>(config, model_context_tokens)) {
  for (const WorkerConfig& worker : config.workers) {
    monitors_.push_back(std::make_unique<WorkerMonitor>(monitors_.size(), worker, *routing_));
    loop_.spawn(monitors_.back()->run());
  }
}

Fleet::~Fleet() {
  loop_.call([this] {
    for (const auto& monitor : monitors_) monitor->stop();
  });
  loop_.stop();
}

net::Task<Result<Assignment>> Fleet::route(std::shared_ptr<const routing::PromptBlocks> prompt,
                                           std::optional<std::size_t> output_tokens) {
  return routing_->route(std::move(prompt), output_tokens);
}

net::Task<std::vector<WorkerStatus>> Fleet::status() {
  return routing_->status();
}

bool Fleet::ready() const {
  return routing_->summary().ready;
}

std::vector<std::size_t> Fleet::block_sizes() const {
  return routing_->summary().block_sizes;
}

void Fleet::suspect(routing::WorkerId worker) {
  loop_.post([this, worker] { monitors_[worker]->suspect(); });
}

}  // namespace baton::fleet
