#include "baton/fleet/fleet.h"

#include "routing_strand.h"
#include "worker_monitor.h"

namespace baton::fleet {

void Lease::complete_prefill(std::optional<std::size_t> reported_hit) {
  if (strand_ == nullptr) return;
  std::exchange(strand_, nullptr)
      ->change([booking = std::move(booking_), now = Clock::now(), reported_hit]() mutable {
        booking.complete(now, reported_hit);
      });
}

void Lease::release(std::optional<std::size_t> reported_hit) {
  if (strand_ == nullptr) return;
  // Destroying the job, on the strand, ends the booking.
  std::exchange(strand_, nullptr)->change([booking = std::move(booking_), reported_hit]() mutable {
    if (reported_hit) booking.report_hit(Clock::now(), *reported_hit);
  });
}

Wait::Wait(Fleet& fleet) : strand_(*fleet.routing_) {}

net::Task<Result<Assignment>> Wait::route(routing::Request request, TimePoint deadline) {
  answer_.reset();
  id_ = strand_.submit(std::move(request), *this);
  const bool in_time = co_await answered_.wait_until(deadline);
  if (!in_time) {
    cancel();
    co_await answered_.wait();
  }
  id_.reset();
  if (!in_time && !*answer_)
    co_return fail(ErrorKind::unavailable, "no worker had room for the request in time");
  co_return std::move(*answer_);
}

void Wait::cancel() {
  if (id_) strand_.cancel(*id_);
}

Fleet::Fleet(const FleetConfig& config, ProbeTimeouts timeouts, const ModelTraits& model)
    : routing_(std::make_unique<RoutingStrand>(config, model)) {
  for (const WorkerConfig& worker : config.workers) {
    monitors_.push_back(
        std::make_unique<WorkerMonitor>(monitors_.size(), worker, timeouts, model, *routing_));
    loop_.spawn(monitors_.back()->run());
  }
}

Fleet::~Fleet() {
  loop_.call([this] {
    for (const auto& monitor : monitors_) monitor->stop();
  });
  loop_.stop();
}

net::Task<Result<routing::Route>> Fleet::explain(routing::Request request) {
  return routing_->explain(std::move(request));
}

net::Task<std::vector<WorkerStatus>> Fleet::status() {
  return routing_->status();
}

std::shared_ptr<const Roster> Fleet::roster() const {
  return routing_->roster();
}

std::size_t Fleet::event_backlog() const {
  return routing_->event_backlog();
}

void Fleet::suspect(routing::WorkerId worker) {
  loop_.post([this, worker] { monitors_[worker]->suspect(); });
}

}  // namespace baton::fleet
