#include "membership.h"

namespace baton::fleet {
namespace {

std::set<net::Address> addresses_of(const std::vector<WorkerConfig>& workers) {
  std::set<net::Address> addresses;
  for (const WorkerConfig& worker : workers) addresses.insert(worker.address);
  return addresses;
}

}  // namespace

bool Membership::set_listed(std::vector<WorkerConfig> workers) {
  const std::set<net::Address> listed = addresses_of(workers);
  const bool has_newcomers = !std::ranges::includes(addresses_of(known()), listed);
  std::ranges::move(std::exchange(listed_, std::move(workers)), std::back_inserter(leavers_));
  std::erase_if(leavers_, [&](const WorkerConfig& each) { return listed.contains(each.address); });
  // The file takes over a worker that was added by hand.
  std::erase_if(added_, [&](const WorkerConfig& each) {
    const auto found = std::ranges::find(listed_, each.address, &WorkerConfig::address);
    return found != listed_.end() && found->origin == Origin::file;
  });
  return has_newcomers;
}

void Membership::drop_leavers() {
  leavers_.clear();
  forget_the_unknown();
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
  std::set<net::Address> addresses = addresses_of(leavers_);
  for (const WorkerConfig& worker : added_) addresses.erase(worker.address);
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
  for (const auto* list : {&listed_, &added_, &leavers_}) {
    for (const WorkerConfig& worker : *list) {
      if (seen.insert(worker.address).second) workers.push_back(worker);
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
