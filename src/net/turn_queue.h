#pragma once

#include <algorithm>
#include <coroutine>
#include <deque>
#include <map>

#include "baton/base/clock.h"
#include "baton/base/fair_share.h"

namespace baton::net {

// Tasks that wait for a busy event loop. Tenants share its time by weight, and one tenant's tasks
// go in the order they came.
class TurnQueue {
 public:
  struct Turn {
    TenantShare tenant;
    std::coroutine_handle<> task;
  };

  bool empty() const { return queues_.empty(); }

  void push(const Turn& turn) {
    if (empty()) clock_.settle();
    queues_[turn.tenant.id].push_back(turn);
  }

  Turn pop() {
    const auto next = std::ranges::min_element(
        queues_, {}, [this](const auto& entry) { return clock_.turn_of(entry.first); });
    const Turn turn = next->second.front();
    next->second.pop_front();
    if (next->second.empty()) queues_.erase(next);
    clock_.start(turn.tenant.id);
    return turn;
  }

  void charge(const Turn& turn, Duration took) { clock_.charge(turn.tenant, to_seconds(took)); }

 private:
  std::map<std::uint64_t, std::deque<Turn>> queues_;  // none is empty
  FairClock clock_;
};

}  // namespace baton::net
