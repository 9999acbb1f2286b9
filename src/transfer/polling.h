#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "descriptor.h"

namespace baton::kv {

// Is told since when its caller has been waiting, and throws to end the wait.
using Watch = std::function<void(Clock::time_point since)>;

// Whatever may depend on the peer is polled, since a blocked call could not be got out of. A frame
// takes less time than a sleep does, so it sleeps only once something is slow.
template <class Done>
void poll_until(Done done, const Watch& watch) {
  const Clock::time_point since = Clock::now();
  while (!done()) {
    if (Clock::now() - since < std::chrono::milliseconds(2)) {
      std::this_thread::yield();
    } else {
      watch(since);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

// Waits for another thread's news. `done` is called under the mutex, and `watch` outside it.
template <class Done>
void wait_watching(std::mutex& mutex, std::condition_variable& changed, Done done,
                   const Watch& watch) {
  const Clock::time_point since = Clock::now();
  while (true) {
    std::unique_lock lock(mutex);
    if (changed.wait_for(lock, std::chrono::milliseconds(10), done)) return;
    lock.unlock();
    watch(since);
  }
}

}  // namespace baton::kv
