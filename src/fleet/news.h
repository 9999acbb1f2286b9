#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>

#include "baton/base/clock.h"

namespace baton::fleet {

// Lets sources on any thread tell one waiting thread that their workers have changed.
class News {
 public:
  void tell() {
    const std::scoped_lock lock(mutex_);
    has_news_ = true;
    told_.notify_one();
  }

  // Whether there was any since the last wait.
  bool wait_until(const std::stop_token& stop, TimePoint deadline) {
    std::unique_lock lock(mutex_);
    told_.wait_until(lock, stop, deadline, [this] { return has_news_; });
    return std::exchange(has_news_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any told_;
  bool has_news_ = false;
};

}  // namespace baton::fleet
