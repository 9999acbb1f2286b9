#include "event_loops.h"

#include <pthread.h>

namespace baton::fleet {

net::EventLoop& EventLoops::next() {
  const std::size_t turn = feeds_++ % most_;
  if (turn < loops_.size()) return loops_[turn];
  net::EventLoop& loop = loops_.emplace_back("events");
  loop.post([&slot = clocks_[turn]] {
    if (clockid_t clock{}; pthread_getcpuclockid(pthread_self(), &clock) == 0) slot = clock;
  });
  return loop;
}

void EventLoops::stop() {
  for (net::EventLoop& loop : loops_) loop.stop();
}

std::vector<Duration> EventLoops::cpu_times() const {
  std::vector<Duration> times;
  for (const std::optional<clockid_t> clock : clocks_) {
    timespec time{};
    if (!clock || clock_gettime(*clock, &time) != 0) break;
    times.push_back(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
  }
  return times;
}

}  // namespace baton::fleet
