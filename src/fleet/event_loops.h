#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <deque>
#include <optional>
#include <vector>

#include "baton/base/cores.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {

// The loops on which a fleet's ZeroMQ feeds run. Under cold prompts their events take a sixth of
// the daemon's time, which is more than one thread could give on a large host.
class EventLoops {
 public:
  // They take the feeds in turn, and each starts with its first.
  net::EventLoop& next();
  void stop();
  // Of each loop that runs. From any thread.
  std::vector<Duration> cpu_times() const;

 private:
  static constexpr std::size_t kMostLoops = 8;

  const std::size_t most_ = std::min(usable_cores(), kMostLoops);
  // Each is set once its loop runs. They outlast the loops.
  std::array<std::atomic<std::optional<clockid_t>>, kMostLoops> clocks_;
  std::deque<net::EventLoop> loops_;
  std::size_t feeds_ = 0;
};

}  // namespace baton::fleet
