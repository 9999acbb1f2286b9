#pragma once

#include <algorithm>
#include <deque>

#include "baton/base/cores.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {

// The loops on which a fleet's ZeroMQ feeds run. Under cold prompts their events take a sixth of
// the daemon's time, which is more than one thread could give on a large host.
class EventLoops {
 public:
  // They take the feeds in turn, and each starts with its first.
  net::EventLoop& next() {
    const std::size_t turn = feeds_++ % most_;
    return turn < loops_.size() ? loops_[turn] : loops_.emplace_back("events");
  }

  void stop() {
    for (net::EventLoop& loop : loops_) loop.stop();
  }

 private:
  static constexpr std::size_t kMostLoops = 8;

  const std::size_t most_ = std::min(usable_cores(), kMostLoops);
  std::deque<net::EventLoop> loops_;
  std::size_t feeds_ = 0;
};

}  // namespace baton::fleet
