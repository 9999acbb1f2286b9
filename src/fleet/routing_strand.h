#pragma once

#include <mutex>

#include "baton/fleet/fleet.h"

namespace baton::fleet {

// The one owner of a model's index and load. Other threads reach the router only through here.
class RoutingStrand {
 public:
  explicit RoutingStrand(const FleetConfig& config);

  // For threads that cannot wait for a visit to the strand.
  std::shared_ptr<const Roster> roster() const;

  void set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed);
  // For a change in its facts that routing does not depend on.
  void update(std::shared_ptr<const Worker> worker);
  void set_down(routing::WorkerId worker, std::string reason);
  void apply(routing::WorkerId worker, std::size_t rank, std::vector<routing::KvEvent> events);

  net::Task<Result<Assignment>> route(routing::Request request);
  net::Task<std::vector<WorkerStatus>> status();

 private:
  Assignment to_assignment(routing::Decision decision);
  void log_mismatches(const Worker& newcomer);
  void publish_roster();

  routing::Router router_;
  std::vector<WorkerStatus> statuses_;
  std::set<std::string> logged_mismatches_;

  mutable std::mutex roster_mutex_;
  std::shared_ptr<const Roster> roster_;

  net::ThreadPool strand_{"route", 1};  // last, so that its jobs end before the rest goes
};

}  // namespace baton::fleet
