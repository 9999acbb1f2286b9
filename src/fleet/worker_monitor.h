#pragma once

#include "event_feed.h"
#include "event_loops.h"
#include "health.h"
#include "load_feed.h"
#include "routing_strand.h"

namespace baton::fleet {

// Keeps the router told whether one worker is up, what it is, and what its ranks have cached.
// Used only on the fleet's loop.
class WorkerMonitor : public std::enable_shared_from_this<WorkerMonitor> {
 public:
  WorkerMonitor(routing::WorkerId id, WorkerConfig config, Monitoring settings,
                std::shared_ptr<Vitals> vitals, RoutingStrand& routing, EventLoops& event_loops,
                const net::TaskGroup& tasks)
      : id_(id),
        config_(std::make_shared<WorkerConfig>(std::move(config))),
        settings_(std::move(settings)),
        routing_(routing),
        event_loops_(event_loops),
        tasks_(tasks),
        vitals_(std::move(vitals)) {}

  static net::Task<> run(std::shared_ptr<WorkerMonitor> self);
  // Takes new keys, certificates and timeouts. False if more than those has changed.
  bool adopt(const WorkerConfig& config, const Monitoring& settings);
  // Reads the worker's facts again at once, which shows a death or a restart.
  void suspect();
  // The router is told nothing after this.
  void stop();
  // Likewise, but it goes on probing for as long as the worker has requests.
  void retire();

 private:
  // A retired one is draining once its earlier probes have been cut short.
  enum class Phase { serving, retired, draining, stopped };

  bool must_stop() const { return phase_ == Phase::retired || phase_ == Phase::stopped; }
  net::Task<Result<engines::Answer>> ask(engines::Probe probe);
  net::Task<Health::Probe> probe();
  net::Task<Result<engines::WorkerFacts>> read_facts();
  net::Task<> keep_watch();
  // The seconds between the probes of a pod that has no requests.
  std::int64_t idle_period() const;
  net::Task<> wait_for_next_probe();
  net::Task<> see_requests_out();
  net::Task<> refresh_adapters();
  // These return why the worker is out of service, or nothing if it is to be met again.
  net::Task<std::optional<std::string>> serve_while_healthy();
  net::Task<std::optional<std::string>> watch();

  std::shared_ptr<const Worker> describe() const;
  void announce(const engines::WorkerFacts& facts, bool cache_is_followed) const;
  // Whether there are events to follow.
  bool make_feeds(const engines::WorkerFacts& facts);
  // A callback for any thread. It does nothing once we are gone.
  std::function<void()> call_on_own_loop(void (WorkerMonitor::*method)());
  void lose_feed() { has_lost_a_feed_ = true; }
  void follow_load(const engines::WorkerFacts& facts);
  void stop_feeds();

  routing::WorkerId id_;
  std::shared_ptr<WorkerConfig> config_;  // its feeds see a change too
  Monitoring settings_;
  RoutingStrand& routing_;
  EventLoops& event_loops_;
  const net::TaskGroup& tasks_;
  std::shared_ptr<Vitals> vitals_;
  std::optional<engines::WorkerFacts> facts_;  // while it is up
  Health health_{settings_.probe_timeout};
  std::vector<std::shared_ptr<EventFeed>> feeds_;
  std::shared_ptr<LoadFeed> load_feed_;
  std::optional<net::HttpCall> call_;
  net::Wakeup wakeup_;
  std::string logged_reason_;
  bool suspected_ = false;
  bool has_lost_a_feed_ = false;
  Phase phase_ = Phase::serving;
};

}  // namespace baton::fleet
