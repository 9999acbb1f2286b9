#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "baton/base/fair_share.h"
#include "baton/net/event_loop.h"
#include "baton/net/wakeup.h"

namespace baton::net {

// Lets a number of tasks through at a time, from any loops. A slot that comes free goes to the
// tenant that holds the fewest for its weight. Inside a tenant, bulk claims and the others share
// evenly, and each kind goes in the order in which it came.
class Gate {
 public:
  class Pass;
  using Line = std::multimap<TimePoint, Pass*>;  // by when each came

  enum class Limit {
    hard,
    // For a bound that others enforce with a queue of their own, which we keep short. A tenant
    // within its share is let through even when every slot is taken.
    soft,
  };

  // One task's place in the line, and then its slot. It is used on one loop.
  class Pass {
   public:
    Pass(Gate& gate, const TenantShare& tenant, bool is_bulk = false)
        : gate_(gate), tenant_(tenant), is_bulk_(is_bulk) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    // NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
    ~Pass() { leave(); }

    // Takes a slot if it can have one at once.
    bool try_enter();
    // False at the deadline, or after `give_up`. It counts as having come at `came`.
    Task<bool> enter(TimePoint deadline, TimePoint came = Clock::now());
    void give_up();
    void leave();

   private:
    friend class Gate;

    Gate& gate_;
    TenantShare tenant_;
    bool is_bulk_;
    EventLoop& home_ = EventLoop::current();
    std::optional<Line::iterator> place_;  // under the gate's mutex
    bool is_waiting_ = false;
    bool has_slot_ = false;
    Wakeup changed_;
  };

  explicit Gate(FairLimit slots, Limit kind = Limit::hard) : slots_(slots), kind_(kind) {}

  void resize(FairLimit slots);
  bool is_within_share(const TenantShare& tenant);
  std::size_t waiting() const;

 private:
  // Each pair is indexed by whether the claims are bulk.
  struct Tenant {
    std::size_t held() const { return holders[0] + holders[1]; }

    std::array<std::size_t, 2> holders{};
    std::array<Line, 2> lines;
    bool last_was_bulk = false;
  };

  // These need the mutex.
  bool has_room_for(const Pass& pass, const Tenant& tenant) const;
  void admit_waiting();

  mutable std::mutex mutex_;
  FairLimit slots_;
  const Limit kind_;
  std::size_t taken_ = 0;
  std::size_t waiting_ = 0;
  std::map<std::uint64_t, Tenant> tenants_;
  FairClock clock_;
};

}  // namespace baton::net
