#pragma once

#include <map>
#include <string>

#include "baton/engines/events.h"
#include "baton/net/task.h"
#include "baton/net/wakeup.h"

#include "routing_strand.h"

namespace baton::fleet {

// Follows KV events and passes them on to the router, in order and with none missing. Where some
// are lost for good, it passes on a CacheCleared, since the index can no longer be trusted.
class EventFeed : public std::enable_shared_from_this<EventFeed> {
 public:
  struct Setup {
    RoutingStrand& routing;
    routing::WorkerId worker = 0;
    std::size_t page_size = 0;
    net::EventLoop& loop;  // on which it runs
  };

  virtual ~EventFeed() = default;

  // On its loop, once the router has been told that the worker is up. It ends after `stop`.
  virtual net::Task<> run() = 0;
  // From any thread. Nothing reaches the router after this.
  void stop();
  net::EventLoop& loop() const { return setup_.loop; }

 protected:
  // `name` is for the log.
  EventFeed(std::string name, Setup setup) : name_(std::move(name)), setup_(setup) {}

  // Ends whatever `run` waits for, apart from `wakeup_`.
  virtual void interrupt() = 0;
  // Keeps a batch for `pass_on`.
  void gather(engines::EventBatch batch);
  bool has_gathered() const { return !gathered_.empty(); }
  // Events that come faster than they are applied wait at their publisher, or are lost there.
  net::Task<> pass_on();

  const std::string name_;
  const Setup setup_;
  net::Wakeup wakeup_;
  std::atomic<bool> stopped_ = false;

 private:
  // Both are by rank.
  std::map<std::size_t, GatheredEvents> gathered_;
  std::map<std::size_t, std::shared_ptr<routing::CacheFollower>> followers_;
  bool warned_of_format_ = false;
};

}  // namespace baton::fleet
