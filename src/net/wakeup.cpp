#include "baton/net/wakeup.h"

#include "baton/base/low_memory.h"
#include "baton/net/event_loop.h"

#include "poller.h"

namespace baton::net {

struct Wakeup::Timer final : Poller::Timer {
  explicit Timer(Wakeup& wakeup) : owner(wakeup) {}
  ~Timer() override { poller->stop(*this); }

  void on_time() override {
    owner.timer_time_ = TimePoint::max();
    if (!owner.waiter_) return;
    if (Clock::now() >= owner.deadline_) return owner.resume();
    owner.arm_timer();
  }

  Wakeup& owner;
  const std::shared_ptr<Poller> poller = Poller::current();
};

Wakeup::Wakeup() = default;
Wakeup::~Wakeup() = default;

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
  if (timer_time_ <= deadline_) return;
  // The waiting task is recorded already, and others may count on its still being there.
  const WaitForMemory wait;
  if (!timer_) timer_ = std::make_unique<Timer>(*this);
  timer_->poller->start(*timer_, timer_time_ = deadline_);
}

}  // namespace baton::net
