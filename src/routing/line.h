#pragma once

#include <map>
#include <span>
#include <vector>

#include "baton/routing/decision.h"

namespace baton::routing {

// Requests that wait in the router. Tenants take turns, so that the uncached tokens that each sends
// on follow its weight. Of one tenant's, the lowest key leaves first, and of equal ones the
// earliest.
class Line {
 public:
  struct Place {
    RequestId request;
    double key;
    double seconds;  // of prefill
    double new_tokens = 0;
    bool may_slip_ahead = false;
    // The operator has let it go ahead of others, so its key counts against other tenants' too.
    bool has_priority = false;
    TenantShare tenant;
    double tokens_let_by = 0;
  };

  struct Position {
    double seconds_ahead = 0;
    std::size_t requests_behind = 0;  // of its own tenant
  };

  bool empty() const { return queues_.empty(); }
  std::size_t size() const;
  // Each tenant's in the order in which they leave.
  std::vector<Place> places() const;
  // Each tenant's first, beginning with the one whose turn it is. They last until the line changes.
  std::span<const Place* const> firsts() const { return firsts_; }
  Position position_of(const Place& place) const;

  void add(Place place);
  // It may not be there, if a throw has cut its placing short.
  void remove(RequestId request, std::uint64_t tenant);
  // For a request that has left to be computed.
  void charge(const Place& place);

 private:
  struct Queue {
    std::vector<Place> places;  // never empty
    double seconds = 0;
    double new_tokens = 0;
  };

  void order_firsts();

  std::map<std::uint64_t, Queue> queues_;  // by tenant
  std::vector<const Place*> firsts_;
  FairClock clock_;
};

}  // namespace baton::routing
