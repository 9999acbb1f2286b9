#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "baton/base/clock.h"

namespace baton::net {

using Job = std::move_only_function<void()>;

// The owner of work that nobody awaits. Once it is closed it refuses new work, and tells when the
// old has ended. Any thread may take a hold, and one thread closes it.
class TaskGroup {
 public:
  // The group's work goes on while any copy of a hold lives. So work that has begun can still spawn
  // the tasks that wind it down.
  using Hold = std::shared_ptr<const void>;

  // Null once the group is closed.
  Hold hold() const {
    const std::scoped_lock lock(mutex_);
    return open_;
  }

  bool is_closed() const { return hold() == nullptr; }

  // `on_end` is called by whichever thread lets go of the last hold.
  void close(Job on_end = {}) {
    std::shared_ptr<Open> open;
    const std::scoped_lock lock(mutex_);
    open.swap(open_);
    if (open) open->on_end = std::move(on_end);
  }

  // Closes it and blocks, so it is not for an event loop. End what the tasks wait on first. It
  // gives up on work that outlasts `patience`, as a call to a frozen worker can.
  void join(Duration patience = std::chrono::seconds(3)) {
    close();
    ended_.wait_for(patience);
  }

 private:
  struct Open {
    // NOLINTNEXTLINE(bugprone-exception-escape): the promise is set only here.
    ~Open() {
      if (on_end) on_end();
      ended.set_value();
    }

    Job on_end;
    std::promise<void> ended;
  };

  mutable std::mutex mutex_;
  std::shared_ptr<Open> open_ = std::make_shared<Open>();
  std::future<void> ended_ = open_->ended.get_future();
};

}  // namespace baton::net
