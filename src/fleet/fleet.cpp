#include "baton/fleet/fleet.h"

#include "routing_strand.h"
#include "worker_monitor.h"

namespace baton::fleet {

void Lease::release() {
  if (strand_ == nullptr) return;
  // The job does nothing. Destroying it, on the strand, ends the booking.
  std::exchange(strand_, nullptr)->post([booking = std::move(booking_)] {});
}

Fleet::Fleet(const FleetConfig& config, const ModelTraits& model)
    : routing_(std::make_unique<RoutingStrand>(config)) {
  for (const WorkerConfig& worker : config.workers) {
    monitors_.push_back(
        std::make_unique<WorkerMonitor>(monitors_.size(), worker, model, *routing_));
    loop_.spawn(monitors_.back()->run());
  }
}

Fleet::~Fleet() {
  loop_.call([this] {
    for (const auto& monitor : monitors_) monitor->stop();
  });
  loop_.stop();
}

net::Task<Result<Assignment>> Fleet::route(routing::Request request) {
  return routing_->route(std::move(request));
}

net::Task<std::vector<WorkerStatus>> Fleet::status() {
  return routing_->status();
}

std::shared_ptr<const Roster> Fleet::roster() const {
  return routing_->roster();
}

void Fleet::suspect(routing::WorkerId worker) {
  loop_.post([this, worker] { monitors_[worker]->suspect(); });
}

}  // namespace baton::fleet
