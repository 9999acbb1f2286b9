#include "membership.h"

#include <set>

namespace baton::fleet {
namespace {

WorkerConfig at_host(WorkerConfig worker, const std::string& host) {
  worker.address.host = host;
  if (worker.kv_events) worker.kv_events->host = host;
  if (worker.kv_replay) worker.kv_replay->host = host;
  return worker;
}

bool lists(const std::vector<WorkerConfig>& workers, const WorkerConfig& worker) {
  return std::ranges::count(workers, worker.address, &WorkerConfig::address) > 0;
}

}  // namespace

void Membership::configure(std::vector<WorkerConfig> workers) {
  std::erase_if(leavers_, [&](const WorkerConfig& worker) { return lists(configured_, worker); });
  std::ranges::move(std::exchange(configured_, std::move(workers)), std::back_inserter(leavers_));
  // The file takes over a worker that was added by hand.
  std::erase_if(added_, [&](const WorkerConfig& worker) { return lists(configured_, worker); });
}

void Membership::drop_leavers() {
  leavers_.clear();
  forget_the_unknown();
}

std::vector<std::string> Membership::names_to_resolve() const {
  std::set<std::string> names;
  for (const WorkerConfig& worker : configured_) {
    if (worker.origin == Origin::dns) names.insert(worker.address.host);
  }
  return {names.begin(), names.end()};
}

void Membership::set_hosts(const std::string& name, std::vector<std::string> hosts) {
  int& empty_answers = empty_answers_[name];
  empty_answers = hosts.empty() ? std::min(empty_answers + 1, kEmptyAnswersToLeave) : 0;
  if (hosts.empty() && empty_answers < kEmptyAnswersToLeave) return;
  hosts_[name] = std::move(hosts);
  forget_the_unknown();
}

bool Membership::add_hosts(const std::string& name, const std::vector<std::string>& hosts) {
  std::vector<std::string>& all = hosts_[name];
  const std::size_t before = all.size();
  for (const std::string& host : hosts) {
    if (std::ranges::count(all, host) == 0) all.push_back(host);
  }
  return all.size() > before && all.size() > hosts.size();
}

Result<> Membership::add(WorkerConfig worker) {
  worker.origin = Origin::admin;
  const auto earlier = std::ranges::find(added_, worker.address, &WorkerConfig::address);
  if (earlier != added_.end()) {
    *earlier = std::move(worker);
    return {};
  }
  if (knows(worker.address)) {
    return fail(ErrorKind::invalid,
                "{} is known already; to put it back in service, give only its url", worker.url());
  }
  added_.push_back(std::move(worker));
  return {};
}

Result<> Membership::set_standing(const net::Address& worker, Standing standing) {
  if (!knows(worker))
    return fail(ErrorKind::not_found, "the model has no worker at {}", worker.to_string());
  standings_[worker] = standing;
  if (standing == Standing::removed)
    std::erase_if(added_, [&](const WorkerConfig& each) { return each.address == worker; });
  forget_the_unknown();
  return {};
}

std::set<net::Address> Membership::leavers() const {
  Membership afterwards = *this;
  afterwards.leavers_.clear();
  std::set<net::Address> addresses;
  for (const WorkerConfig& worker : known()) addresses.insert(worker.address);
  for (const WorkerConfig& worker : afterwards.known()) addresses.erase(worker.address);
  return addresses;
}

std::vector<Membership::Member> Membership::members() const {
  std::vector<Member> members;
  for (WorkerConfig& worker : known()) {
    const auto found = standings_.find(worker.address);
    const Standing standing = found == standings_.end() ? Standing::member : found->second;
    if (standing != Standing::removed)
      members.push_back({std::move(worker), standing == Standing::drained});
  }
  return members;
}

// Where an address comes twice, the first counts.
std::vector<WorkerConfig> Membership::known() const {
  std::vector<WorkerConfig> workers;
  std::set<net::Address> seen;
  const auto take = [&](WorkerConfig worker) {
    if (seen.insert(worker.address).second) workers.push_back(std::move(worker));
  };
  for (const auto* list : {&configured_, &added_, &leavers_}) {
    for (const WorkerConfig& worker : *list) {
      if (worker.origin != Origin::dns) {
        take(worker);
      } else if (const auto found = hosts_.find(worker.address.host); found != hosts_.end()) {
        for (const std::string& host : found->second) take(at_host(worker, host));
      }
    }
  }
  return workers;
}

bool Membership::knows(const net::Address& worker) const {
  return std::ranges::count(known(), worker, &WorkerConfig::address) > 0;
}

// An address that comes back later may be another machine's.
void Membership::forget_the_unknown() {
  std::erase_if(standings_, [&](const auto& entry) { return !knows(entry.first); });
}

}  // namespace baton::fleet
