#include "baton/net/gate.h"

namespace baton::net {

Task<bool> Gate::Pass::enter(TimePoint deadline) {
  {
    const std::scoped_lock lock(gate_.mutex_);
    has_slot_ = gate_.free_slots_ > 0;
    if (has_slot_) {
      --gate_.free_slots_;
      co_return true;
    }
    place_ = gate_.line_.insert(gate_.line_.end(), this);
  }
  is_waiting_ = true;
  if (!co_await changed_.wait_until(deadline)) give_up();
  // If it had left the line already, its slot is on the way.
  while (is_waiting_) co_await changed_.wait();
  co_return has_slot_;
}

void Gate::Pass::give_up() {
  const std::scoped_lock lock(gate_.mutex_);
  if (!place_) return;
  gate_.line_.erase(*std::exchange(place_, std::nullopt));
  is_waiting_ = false;
  changed_.notify();
}

void Gate::Pass::leave() {
  if (!std::exchange(has_slot_, false)) return;
  const std::scoped_lock lock(gate_.mutex_);
  if (gate_.line_.empty()) {
    ++gate_.free_slots_;
    return;
  }
  Pass& next = *gate_.line_.front();
  gate_.line_.pop_front();
  next.place_.reset();
  next.home_.post([&next] {
    next.has_slot_ = true;
    next.is_waiting_ = false;
    next.changed_.notify();
  });
}

std::size_t Gate::waiting() const {
  const std::scoped_lock lock(mutex_);
  return line_.size();
}

}  // namespace baton::net
