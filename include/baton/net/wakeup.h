#pragma once

#include <coroutine>
#include <memory>
#include <utility>

#include "baton/base/clock.h"

namespace baton::net {

// Lets one task wait until something on the same loop notifies it. A notification that comes first
// is kept for the next wait. Waits are cheap enough to use per token: a later deadline does not
// touch the timer.
class Wakeup {
 public:
  struct Awaiter {
    Wakeup& wakeup;
    TimePoint deadline;

    bool await_ready() const noexcept { return wakeup.notified_; }
    void await_suspend(std::coroutine_handle<> task) { wakeup.suspend(task, deadline); }
    // False if the deadline came first.
    bool await_resume() noexcept { return std::exchange(wakeup.notified_, false); }
  };

  Wakeup();
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup();

  void notify();

  Awaiter wait() { return {*this, TimePoint::max()}; }
  Awaiter wait_until(TimePoint deadline) { return {*this, deadline}; }
  Awaiter wait_for(Duration timeout) { return {*this, Clock::now() + timeout}; }

 private:
  struct Timer;

  void suspend(std::coroutine_handle<> task, TimePoint deadline);
  void resume();
  void arm_timer();

  std::coroutine_handle<> waiter_;
  TimePoint deadline_;
  bool notified_ = false;
  TimePoint timer_time_ = TimePoint::max();
  std::unique_ptr<Timer> timer_;
};

}  // namespace baton::net
