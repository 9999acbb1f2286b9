#pragma once

#include <functional>
#include <string>

#include "baton/engines/events.h"
#include "baton/net/task.h"
#include "baton/net/wakeup.h"

namespace baton::fleet {

// Follows KV events and passes them on decoded, in order and with none missing. Where some are lost
// for good, it passes on a CacheCleared, since the index can no longer be trusted.
class EventFeed {
 public:
  struct Sink {
    std::function<void(engines::EventBatch)> take;
    std::function<std::size_t()> backlog;
  };

  virtual ~EventFeed() = default;

  // Nothing is delivered after this.
  virtual void stop();

 protected:
  // `name` is for the log.
  EventFeed(std::string name, std::size_t page_size, Sink sink)
      : name_(std::move(name)), page_size_(page_size), sink_(std::move(sink)) {}

  void deliver(engines::EventBatch batch);
  // Events that come faster than they are applied wait at their publisher, or are lost there.
  net::Task<> wait_for_room();

  const std::string name_;
  const std::size_t page_size_;
  net::Wakeup wakeup_;
  bool stopped_ = false;

 private:
  Sink sink_;
  bool warned_of_format_ = false;
};

}  // namespace baton::fleet
