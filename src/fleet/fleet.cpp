#include "baton/fleet/fleet.h"

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/scope_exit.h"
#include "baton/net/resolve.h"

#include "monitors.h"
#include "news.h"
#include "worker_source.h"

namespace baton::fleet {
namespace {

constexpr auto kContactTimeout = std::chrono::seconds(3);
constexpr auto kDnsInterval = std::chrono::seconds(2);
// A terminating pod has only its grace period, so a silent newcomer must not delay its drain.
constexpr auto kPodContactTimeout = std::chrono::milliseconds(100);
constexpr auto kLeaverInterval = std::chrono::milliseconds(250);

bool has_all_roles(std::span<const WorkerConfig> workers) {
  const auto has = [&](Role role) {
    return std::ranges::count(workers, role, &WorkerConfig::role) > 0;
  };
  return has(Role::both) || (has(Role::prefill) && has(Role::decode));
}

}  // namespace

Fleet::Fleet()
    : routing_(std::make_unique<RoutingStrand>()),
      news_(std::make_unique<News>()),
      membership_(std::make_unique<Membership>()),
      event_loops_(std::make_unique<EventLoops>()),
      monitors_(std::make_unique<Monitors>(*routing_, *event_loops_, tasks_)),
      follower_([this](const std::stop_token& stop) { follow_sources(stop); }) {}

Fleet::~Fleet() {
  stop();
}

void Fleet::stop() {
  if (!follower_.joinable()) return;
  follower_ = {};
  Sources ended;  // here, since a source waits for its thread
  decltype(replaced_) replaced;
  loop_.call([&] {
    monitors_->stop();
    ended.swap(sources_);
    replaced.swap(replaced_);
    entries_.clear();
  });
  ended.clear();
  replaced.clear();
  tasks_.join();
  loop_.stop();
  event_loops_->stop();
  // A feed that outlasted the join may have left a change, which will post to its loop.
  routing_->catch_up();
}

void Fleet::configure(const FleetConfig& config, const Monitoring& monitoring) {
  const Sources earlier = sources();
  Sources next;
  for (const WorkerConfig& entry : config.workers) {
    const std::pair key(entry.origin, entry.address.host);
    if (next.contains(key)) continue;
    next[key] = earlier.contains(key)
                    ? earlier.at(key)
                    : WorkerSource::make(entry, net::resolve, [this] { news_->tell(); });
  }
  for (const auto& [key, source] : next) source->update();
  routing_->set_settings(config.routing);
  change_members([&](Membership&) {
    monitors_->set_monitoring(monitoring);
    for (const WorkerConfig& entry : entries_) {
      const std::pair key(entry.origin, entry.address.host);
      if (entry.pods && !next.contains(key)) replaced_.emplace_back(entry, sources_.at(key));
    }
    entries_ = config.workers;
    sources_ = std::move(next);
    swap_ = Swap::by_reload;
    list_workers();
  });
  wait_for_contact(kContactTimeout);
  drop_leavers();
}

// Every change of the listed workers takes these two steps, be it from a reload or from a source.
// Newcomers are met in between, or for a moment there might be no worker.
bool Fleet::list_workers() {
  std::vector<WorkerConfig> listed;
  for (const WorkerConfig& entry : entries_)
    sources_.at({entry.origin, entry.address.host})->list(entry, listed);
  // A new selector may be wrong, and pods that nobody follows would be gone with the next rollout.
  if (has_all_roles(listed)) replaced_.clear();
  std::vector<WorkerConfig> earlier;
  for (const auto& [entry, source] : replaced_) source->list(entry, earlier);
  std::erase_if(earlier, [&](const WorkerConfig& worker) {
    return std::ranges::count(listed, worker.role, &WorkerConfig::role) > 0;
  });
  std::ranges::move(earlier, std::back_inserter(listed));
  // A source that leaves a role with no worker has scaled it down, and no replacement is coming.
  if (swap_ != Swap::by_reload) swap_ = has_all_roles(listed) ? Swap::by_source : Swap::none;
  return membership_->set_listed(std::move(listed));
}

void Fleet::drop_leavers() {
  change_members([&](Membership& members) {
    const bool must_stay = swap_ != Swap::none && is_served_only_by(members.leavers());
    if (!has_leavers_.exchange(must_stay) && must_stay)
      log::warning("model {}: its old workers serve until the new ones can",
                   monitors_->model_name());
    if (must_stay) return;
    members.drop_leavers();
    swap_ = Swap::none;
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

Fleet::Sources Fleet::sources() {
  Sources copy;
  loop_.call([&] { copy = sources_; });
  return copy;
}

void Fleet::follow_sources(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "dns");
  TimePoint dns_due = Clock::now() + kDnsInterval;
  while (true) {
    const bool has_news = news_->wait_until(
        stop, has_leavers_ ? std::min(dns_due, Clock::now() + kLeaverInterval) : dns_due);
    if (stop.stop_requested()) return;
    log::on_exception("following the workers' sources", [&] {
      if (has_news) take_listed_workers(kPodContactTimeout);
      if (Clock::now() >= dns_due) {
        const ScopeExit rest([&] { dns_due = Clock::now() + kDnsInterval; });
        for (const auto& [key, source] : sources()) {
          if (key.first != Origin::dns) continue;
          source->update();
          take_listed_workers(kContactTimeout);
        }
      }
      if (has_leavers_) drop_leavers();
    });
  }
}

void Fleet::take_listed_workers(Duration contact_timeout) {
  bool has_newcomers = false;
  change_members([&](Membership&) { has_newcomers = list_workers(); });
  if (has_newcomers) wait_for_contact(contact_timeout);
  drop_leavers();
}

std::vector<std::string> Fleet::source_problems() {
  std::vector<std::string> problems;
  for (const auto& [key, source] : sources()) {
    if (std::string problem = source->problem(); !problem.empty())
      problems.push_back(std::move(problem));
  }
  return problems;
}

routing::Survey Fleet::survey() {
  return routing_->survey();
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

Duration Fleet::routing_time() const {
  return routing_->busy_time();
}

std::vector<Duration> Fleet::event_times() const {
  return event_loops_->cpu_times();
}

std::size_t Fleet::event_backlog() const {
  return routing_->event_backlog();
}

void Fleet::suspect(routing::WorkerId worker) {
  const WaitForMemory wait;
  loop_.post([this, worker] { monitors_->suspect(worker); });
}

}  // namespace baton::fleet
