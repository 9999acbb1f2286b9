#pragma once

#include "membership.h"
#include "worker_monitor.h"

namespace baton::fleet {

// Gives each member of a fleet an id and a monitor. Used only on the fleet's loop.
class Monitors {
 public:
  Monitors(RoutingStrand& routing, EventLoops& event_loops, const net::TaskGroup& tasks)
      : routing_(routing), event_loops_(event_loops), tasks_(tasks) {}

  // It applies from the next `follow`.
  void set_monitoring(Monitoring monitoring) { monitoring_ = std::move(monitoring); }
  const std::string& model_name() const { return monitoring_.model.name; }
  void follow(const std::vector<Membership::Member>& members);
  void suspect(routing::WorkerId worker);
  void stop();

 private:
  // By the worker's id.
  struct Place {
    net::Address address;
    Standing standing = Standing::member;
    std::shared_ptr<WorkerMonitor> monitor;
    std::weak_ptr<WorkerMonitor> retired_monitor;
    // Whatever still refers to the worker holds these, so its id is not given to another.
    std::weak_ptr<Vitals> vitals;

    void stop_monitors();
  };

  routing::WorkerId find_place(const WorkerConfig& worker);
  void keep_in_service(routing::WorkerId id, const WorkerConfig& worker);
  void take_out(routing::WorkerId id, Standing standing);

  RoutingStrand& routing_;
  EventLoops& event_loops_;
  const net::TaskGroup& tasks_;
  Monitoring monitoring_{};
  std::vector<Place> places_;
};

}  // namespace baton::fleet
