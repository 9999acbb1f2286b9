#include "baton/fleet/fleet.h"

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/net/blocking.h"
#include "baton/net/resolve.h"

#include "crew.h"

namespace baton::fleet {
namespace {

constexpr auto kContactTimeout = std::chrono::seconds(3);

}  // namespace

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
      crew_(std::make_unique<Crew>(*routing_)),
      resolver_([this](const std::stop_token& stop) { follow_names(stop); }) {}

Fleet::~Fleet() {
  stop();
}

void Fleet::stop() {
  if (!resolver_.joinable()) return;
  resolver_ = {};
  loop_.call([this] { crew_->stop(); });
  loop_.stop();
}

void Fleet::configure(const FleetConfig& config, const Monitoring& monitoring) {
  routing_->set_settings(config.routing);
  change_members([&](Membership& members) {
    crew_->set_monitoring(monitoring);
    members.configure(config.workers);
    name_problems_.clear();
  });
  resolve_names();
  wait_for_contact(kContactTimeout);
  has_leavers_ = !drop_leavers();
  if (has_leavers_)
    log::warning("model {}: its old workers serve until the new ones can", monitoring.model.name);
}

// Not while they are all that keeps the model served.
bool Fleet::drop_leavers() {
  bool may_go = true;
  change_members([&](Membership& members) {
    const std::set<net::Address> leavers = members.leavers();
    const auto known = roster();
    routing::WorkerSet others;
    for (const auto& worker : known->workers)
      others.push_back(!leavers.contains(worker->config.address));
    may_go = !known->ready || has_path(known->specs, others, routing::Liveness::up_only);
    if (may_go) members.drop_leavers();
  });
  return may_go;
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
  const TimePoint deadline = Clock::now() + timeout;
  while (!routing_->has_contacted_all() && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

void Fleet::change_members(const std::function<void(Membership&)>& change) {
  loop_.call([&] {
    const WaitForMemory wait;
    change(*membership_);
    crew_->follow(membership_->members());
  });
}

// When a lookup fails, the workers stay as they are.
void Fleet::resolve_names() {
  std::vector<std::string> names;
  loop_.call([&] { names = membership_->names_to_resolve(); });
  for (const std::string& name : names) {
    const auto hosts = net::resolve(name);
    // Workers that replace others are met first, or for a moment there might be none.
    bool replaces = false;
    if (hosts)
      change_members([&](Membership& members) { replaces = members.add_hosts(name, *hosts); });
    if (replaces) wait_for_contact(kContactTimeout);
    change_members([&](Membership& members) {
      if (hosts) members.set_hosts(name, *hosts);
      std::string problem = hosts ? "" : hosts.error().message;
      if (hosts && hosts->empty()) problem = "it has no address";
      if (std::exchange(name_problems_[name], problem) != problem && !problem.empty())
        log::warning("cannot resolve {}: {}", name, problem);
    });
  }
}

void Fleet::follow_names(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "dns");
  while (net::sleep_unless_stopped(stop, std::chrono::seconds(2))) {
    log::on_exception("following names", [this] {
      resolve_names();
      if (has_leavers_) has_leavers_ = !drop_leavers();
    });
  }
}

std::map<std::string, std::string> Fleet::name_problems() {
  std::map<std::string, std::string> problems;
  loop_.call([&] { problems = name_problems_; });
  std::erase_if(problems, [](const auto& entry) { return entry.second.empty(); });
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
  loop_.post([this, worker] { crew_->suspect(worker); });
}

}  // namespace baton::fleet
