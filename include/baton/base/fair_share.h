#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

// How tenants divide what they contend for. Nothing here locks or waits.
namespace baton {

// The default stands for all callers of a server that has no tenants.
struct TenantShare {
  std::uint64_t id = 0;
  double weight = 1;
  double fraction = 1;  // its weight over the sum of all tenants' weights
};

// For work that is done in turns: start-time fair queueing. Each tenant's turns advance its clock
// by their cost over its weight, and the earliest clock goes next. A tenant that was idle has saved
// nothing up.
class FairClock {
 public:
  // The lower goes first. Of two that have fallen behind, that is the one served longer ago.
  std::pair<double, double> turn_of(std::uint64_t tenant) const {
    const auto found = ends_.find(tenant);
    const double end = found == ends_.end() ? 0 : found->second;
    return {std::max(now_, end), end};
  }

  void start(std::uint64_t tenant) { now_ = turn_of(tenant).first; }
  void charge(const TenantShare& tenant, double cost) {
    const double start = turn_of(tenant.id).first;
    ends_[tenant.id] = start + cost / tenant.weight;
  }
  // For when nobody waits, so that old costs are not held against anyone.
  void settle() {
    for (const auto& [tenant, end] : ends_) now_ = std::max(now_, end);
  }

 private:
  double now_ = 0;
  std::map<std::uint64_t, double> ends_;
};

// For something that is held, such as slots or bytes, and cannot be taken back. So that a newcomer
// finds room, one reserve is kept from tenants that hold their share already, and another from bulk
// claims.
struct FairLimit {
  // The reserves then cost a tenant that is alone 2.5 % at most.
  static FairLimit of(std::size_t limit) { return {limit, limit / 80}; }

  bool is_within_share(const TenantShare& tenant, std::size_t held) const {
    return static_cast<double>(held) < tenant.fraction * static_cast<double>(limit);
  }

  // The most that all may hold together, once a tenant that has `held` has got more.
  std::size_t ceiling(const TenantShare& tenant, std::size_t held, bool is_bulk) const {
    return limit - (is_bulk ? reserve : 0) - (is_within_share(tenant, held) ? 0 : reserve);
  }

  std::size_t limit = 0;
  std::size_t reserve = 0;
};

}  // namespace baton
