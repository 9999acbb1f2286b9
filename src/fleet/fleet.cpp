#include "baton/fleet/fleet.h"

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/net/blocking.h"
#include "baton/net/resolve.h"

#include "monitors.h"
#include "worker_source.h"

namespace baton::fleet {
namespace {

constexpr auto kContactTimeout = std::chrono::seconds(3);

}  // namespace

struct Fleet::Source {
  WorkerConfig entry;
  std::shared_ptr<WorkerSource> lister;
  std::string problem;  // as last logged
};

void Lease::complete_prefill(std::optional<std::size_t> reported_hit) {
  if (strand_ == nullptr) return;
  const WaitForMemory wait;
  std::exchange(strand_, nullptr)
      ->change([booking = std::move(booking_), now = Clock::now(), reported_hit]() mutable {
        booking.complete(now, reported_hit);
      });
}

void Lease::release(std::optional<std::size_t> reported_hit) {
  if (strand_ == nullptr) return;
  const WaitForMemory wait;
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
  const WaitForMemory wait;
  if (id_) strand_.cancel(*id_);
}

Fleet::Fleet()
    : routing_(std::make_unique<RoutingStrand>()),
      membership_(std::make_unique<Membership>()),
      monitors_(std::make_unique<Monitors>(*routing_, tasks_)),
      follower_([this](const std::stop_token& stop) { follow_sources(stop); }) {}

Fleet::~Fleet() {
  stop();
}

void Fleet::stop() {
  if (!follower_.joinable()) return;
  follower_ = {};
  loop_.call([this] { monitors_->stop(); });
  tasks_.join();
  loop_.stop();
}

void Fleet::configure(const FleetConfig& config, const Monitoring& monitoring) {
  routing_->set_settings(config.routing);
  const std::scoped_lock lock(sources_mutex_);
  const std::vector<Source> earlier = std::exchange(sources_, {});
  for (const WorkerConfig& entry : config.workers) {
    const auto same = std::ranges::find_if(earlier, [&](const Source& source) {
      return source.entry.address == entry.address && source.entry.origin == entry.origin;
    });
    sources_.push_back({entry, same != earlier.end()
                                   ? same->lister
                                   : WorkerSource::make(entry.origin, net::resolve)});
  }
  loop_.call([&] { monitors_->set_monitoring(monitoring); });
  refresh();
  if (has_leavers_)
    log::warning("model {}: its old workers serve until the new ones can", monitoring.model.name);
}

// Every change of the listed workers comes this way, be it from a reload or from a source.
// Newcomers are met before those that they replace leave, or for a moment there might be none.
void Fleet::refresh() {
  std::vector<WorkerConfig> listed;
  bool awaits_a_source = false;
  for (Source& source : sources_) {
    const auto [workers, problem] = source.lister->list(source.entry);
    if (workers) listed.insert(listed.end(), workers->begin(), workers->end());
    awaits_a_source = awaits_a_source || !workers;
    if (std::exchange(source.problem, problem) != problem && !problem.empty())
      log::warning("cannot resolve {}: {}", source.entry.address.host, problem);
  }
  const auto has = [&](Role role) {
    return std::ranges::count(listed, role, &WorkerConfig::role) > 0;
  };
  const bool are_replaced =
      awaits_a_source || has(Role::both) || (has(Role::prefill) && has(Role::decode));

  bool has_newcomers = false;
  change_members(
      [&](Membership& members) { has_newcomers = members.set_listed(std::move(listed)); });
  if (has_newcomers) wait_for_contact(kContactTimeout);
  change_members([&](Membership& members) {
    has_leavers_ = are_replaced && is_served_only_by(members.leavers());
    if (!has_leavers_) members.drop_leavers();
  });
}

bool Fleet::is_served_only_by(const std::set<net::Address>& workers) const {
  const auto known = roster();
  routing::WorkerSet others;
  for (const auto& worker : known->workers)
    others.push_back(!workers.contains(worker->config.address));
  return known->ready && !has_path(known->specs, others, routing::Liveness::up_only);
}

Result<> Fleet::add(WorkerConfig worker) {
  Result<> outcome;
  change_members([&](Membership& members) { outcome = members.add(std::move(worker)); });
  return outcome;
}

Result<> Fleet::set_standing(const net::Address& worker, Standing standing) {
  Result<> outcome;
  change_members([&](Membership& members) { outcome = members.set_standing(worker, standing); });
  return outcome;
}

void Fleet::wait_for_contact(Duration timeout) {
  routing_->wait_for_contact(timeout);
}

void Fleet::change_members(const std::function<void(Membership&)>& change) {
  loop_.call([&] {
    const WaitForMemory wait;
    change(*membership_);
    monitors_->follow(membership_->members());
  });
}

void Fleet::follow_sources(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "dns");
  const auto may_change = [](const Source& source) { return source.entry.origin != Origin::file; };
  while (net::sleep_unless_stopped(stop, std::chrono::seconds(2))) {
    log::on_exception("following the workers' sources", [&] {
      const std::scoped_lock lock(sources_mutex_);
      if (has_leavers_ || std::ranges::any_of(sources_, may_change)) refresh();
    });
  }
}

std::map<std::string, std::string> Fleet::name_problems() {
  const std::scoped_lock lock(sources_mutex_);
  std::map<std::string, std::string> problems;
  for (const Source& source : sources_) {
    if (!source.problem.empty()) problems[source.entry.address.host] = source.problem;
  }
  return problems;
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
  const WaitForMemory wait;
  loop_.post([this, worker] { monitors_->suspect(worker); });
}

}  // namespace baton::fleet
