#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <sys/epoll.h>

#include "baton/base/clock.h"

#include "socket.h"

namespace baton::net {

// Waits for an event loop's descriptors and timers. It is our own because Asio follows each read
// with another that finds nothing, which is a third of the system calls of a streamed token.
//
// A watch or a timer may end on any thread, and may outlive the loop.
class Poller {
 public:
  // Only a change is told, so a descriptor is used until it would block.
  struct Change {
    bool is_readable = false;
    bool has_hung_up = false;
  };

  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void on_change(Change change) = 0;
  };

  class Timer {
   public:
    virtual ~Timer() = default;
    virtual void on_time() = 0;

   private:
    friend Poller;
    std::optional<std::multimap<TimePoint, Timer*>::iterator> place_;
  };

  // It must end before its descriptor is closed.
  class Watch {
   public:
    Watch(int descriptor, Watcher& watcher);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    std::shared_ptr<Poller> poller_ = current();
    int descriptor_;
  };

  Poller();

  // That of the loop which is running the caller.
  static const std::shared_ptr<Poller>& current();

  void start(Timer& timer, TimePoint time);
  void stop(Timer& timer);

  void wait(bool may_sleep);
  // Passes on what `wait` has found: to the watchers, and then to the timers.
  void tell();
  // Ends the sleep, or the next one.
  void wake() const;

 private:
  static constexpr int kMostEvents = 256;

  void add(int descriptor, std::uint32_t events) const;
  Watcher* watcher_of(int descriptor) const {
    return descriptor < std::ssize(watchers_) ? watchers_[descriptor] : nullptr;
  }
  void set_clock(TimePoint time);
  void run_timers();

  Descriptor epoll_;
  Descriptor waker_;
  Descriptor clock_;
  std::array<epoll_event, kMostEvents> events_{};
  std::span<const epoll_event> found_;
  std::recursive_mutex mutex_;
  std::vector<Watcher*> watchers_;  // by descriptor
  std::multimap<TimePoint, Timer*> timers_;
  TimePoint clock_time_ = TimePoint::max();
};

}  // namespace baton::net
