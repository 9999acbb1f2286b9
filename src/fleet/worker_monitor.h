#pragma once

#include "event_feed.h"
#include "health.h"
#include "routing_strand.h"

namespace baton::fleet {

// Keeps the router told whether one worker is up, what it is, and what its ranks have cached.
// Used only on the fleet's loop.
class WorkerMonitor {
 public:
  WorkerMonitor(routing::WorkerId id, WorkerConfig config, ProbeTimeouts timeouts,
                ModelTraits model, RoutingStrand& routing)
      : id_(id),
        config_(std::move(config)),
        timeouts_(timeouts),
        model_(std::move(model)),
        routing_(routing) {}

  net::Task<> run();
  // Reads the worker's facts again at once, which shows a death or a restart.
  void suspect();
  void stop();

 private:
  net::Task<Result<engines::Answer>> ask(engines::Probe probe);
  net::Task<Health::Probe> probe();
  net::Task<Result<engines::WorkerFacts>> read_facts();
  net::Task<> refresh_adapters(engines::WorkerFacts& facts);
  // These return why the worker is out of service, or nothing while it waits to join.
  net::Task<std::optional<std::string>> serve_while_healthy();
  net::Task<std::string> watch(engines::WorkerFacts facts);

  void announce(const engines::WorkerFacts& facts, bool cache_is_followed) const;
  // Whether there are events to follow.
  bool start_feeds(const engines::WorkerFacts& facts);
  void stop_feeds();

  routing::WorkerId id_;
  WorkerConfig config_;
  ProbeTimeouts timeouts_;
  ModelTraits model_;
  RoutingStrand& routing_;
  std::shared_ptr<Vitals> vitals_ = std::make_shared<Vitals>();
  Health health_{timeouts_.answer};
  std::vector<std::shared_ptr<EventFeed>> feeds_;
  std::optional<net::HttpCall> call_;
  net::Wakeup wakeup_;
  std::string logged_reason_;
  bool suspected_ = false;
  bool stopped_ = false;
};

}  // namespace baton::fleet
