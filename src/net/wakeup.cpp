#include "baton/net/wakeup.h"

#include <boost/asio/basic_waitable_timer.hpp>

#include "baton/base/low_memory.h"

#include "loop_state.h"

namespace baton::net {

// Shared with the timer's handler, which may run after the Wakeup is gone.
struct Wakeup::Timer {
  explicit Timer(Wakeup* wakeup) : owner(wakeup), timer(current_executor()) {}

  Wakeup* owner;
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  bool armed = false;
};

Wakeup::~Wakeup() {
  if (!timer_) return;
  timer_->owner = nullptr;
  try {
    timer_->timer.cancel();
  } catch (const boost::system::system_error&) {
    std::terminate();  // Declared by Asio, and never raised by a timer.
  }
}

void Wakeup::notify() {
  notified_ = true;
  if (waiter_) resume();
}

void Wakeup::suspend(std::coroutine_handle<> task, TimePoint deadline) {
  waiter_ = task;
  deadline_ = deadline;
  arm_timer();
}

void Wakeup::resume() {
  EventLoop::current().resume_soon(std::exchange(waiter_, {}));
}

// A timer that is due before the deadline is left alone, and is armed again when it fires.
void Wakeup::arm_timer() {
  if (deadline_ == TimePoint::max()) return;
  // The waiting task is recorded already, and others may count on its still being there.
  const WaitForMemory wait;
  if (!timer_) timer_ = std::make_shared<Timer>(this);
  if (timer_->armed && timer_->timer.expiry() <= deadline_) return;

  timer_->armed = true;
  timer_->timer.expires_at(deadline_);
  timer_->timer.async_wait([timer = timer_](const boost::system::error_code& cancelled) {
    if (cancelled) return;
    timer->armed = false;
    Wakeup* wakeup = timer->owner;
    if (wakeup == nullptr || !wakeup->waiter_) return;
    if (Clock::now() >= wakeup->deadline_) {
      wakeup->resume();
    } else {
      wakeup->arm_timer();
    }
  });
}

}  // namespace baton::net
