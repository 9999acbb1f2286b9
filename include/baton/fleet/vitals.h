#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "baton/net/event_loop.h"

namespace baton::fleet {

// What requests see of one worker, which says more than its probes do. Safe to use from many
// threads.
class Vitals {
 public:
  // Calls back on its own loop if the worker is given up for lost. It may do so just after the
  // watch is gone.
  class Watch {
   public:
    Watch(Vitals& vitals, std::function<void()> on_lost);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    friend class Vitals;

    Vitals& vitals_;
    net::EventLoop& home_ = net::EventLoop::current();
    std::function<void()> on_lost_;
    std::list<Watch*>::iterator place_;
  };

  void note_output(TimePoint now) {
    last_output_.store(now, std::memory_order_relaxed);
    if (failures() > 0) failures_ = 0;
  }
  // It has failed a request, which last heard from it at `since`. If it has served others since
  // then, it is only busy.
  void note_failure(TimePoint since) {
    if (last_output() <= since) ++failures_;
  }
  void forgive() { failures_ = 0; }
  void give_up_on_requests();

  TimePoint last_output() const { return last_output_.load(std::memory_order_relaxed); }
  // Since its last output.
  int failures() const { return failures_.load(std::memory_order_relaxed); }

 private:
  std::atomic<TimePoint> last_output_;
  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::list<Watch*> watches_;
};

}  // namespace baton::fleet
