#pragma once

#include <list>
#include <mutex>

#include "baton/net/event_loop.h"
#include "baton/net/wakeup.h"

namespace baton::net {

// Lets a number of tasks through at a time, from any loops, in the order in which they came.
class Gate {
 public:
  // One task's place in the line, and then its slot. It is used on one loop.
  class Pass {
   public:
    explicit Pass(Gate& gate) : gate_(gate) {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    // NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
    ~Pass() { leave(); }

    // False at the deadline, or after `give_up`.
    Task<bool> enter(TimePoint deadline);
    void give_up();
    void leave();

   private:
    Gate& gate_;
    EventLoop& home_ = EventLoop::current();
    std::optional<std::list<Pass*>::iterator> place_;  // under the gate's mutex
    bool is_waiting_ = false;
    bool has_slot_ = false;
    Wakeup changed_;
  };

  explicit Gate(std::size_t slots) : free_slots_(slots) {}

  std::size_t waiting() const;

 private:
  mutable std::mutex mutex_;
  std::size_t free_slots_;
  std::list<Pass*> line_;
};

}  // namespace baton::net
