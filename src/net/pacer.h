#pragma once

#include <coroutine>
#include <deque>

#include "baton/net/event_loop.h"

namespace baton::net {

// `co_await Pacer::turn()` lets only a few tasks on in each round of the event loop, in the order
// in which they came. Work that is not paced then waits for just those, however many there are.
class Pacer {
 public:
  struct Turn {
    bool await_ready() const { return pacer.waiting_.empty() && pacer.take_place(); }
    void await_suspend(std::coroutine_handle<> task) const { pacer.waiting_.push_back(task); }
    void await_resume() const {}

    Pacer& pacer;
  };

  static Turn turn() {
    thread_local Pacer pacer;
    return {pacer};
  }

 private:
  static constexpr int kPlacesInARound = 4;

  bool take_place() {
    if (places_taken_ == kPlacesInARound) return false;
    if (places_taken_++ == 0) EventLoop::current().post([this] { start_round(); });
    return true;
  }

  void start_round() {
    places_taken_ = 0;
    while (!waiting_.empty() && take_place()) {
      const std::coroutine_handle<> task = waiting_.front();
      waiting_.pop_front();
      task.resume();
    }
  }

  int places_taken_ = 0;
  std::deque<std::coroutine_handle<>> waiting_;
};

}  // namespace baton::net
