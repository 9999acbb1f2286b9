#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "baton/fleet/roster.h"
#include "baton/net/event_loop.h"
#include "baton/net/wakeup.h"

namespace baton::fleet {

class Monitors;
class Fleet;
class EventLoops;
class Membership;
class News;
class RoutingStrand;
class WorkerSource;

struct FleetConfig {
  routing::Settings routing;
  std::vector<WorkerConfig> workers;
};

// What a fleet needs to know of its model.
struct ModelTraits {
  std::string name;
  engines::ExpectedModel identity;
  std::optional<std::size_t> context_tokens;  // for workers that name none of their own
  generation::Task task = generation::Task::generate;

  bool operator==(const ModelTraits&) const = default;
};

// How each of a fleet's workers is watched.
struct Monitoring {
  ModelTraits model;
  Duration connect_timeout;
  Duration probe_timeout;
  bool has_other_routers = false;
  std::size_t pods = 0;  // how many of the workers are pods; the fleet sets it
};

// Booked load that may be ended from any thread: it is sent home to the router's strand.
class Lease {
 public:
  Lease(RoutingStrand& strand, routing::Booking booking)
      : strand_(&strand), booking_(std::move(booking)) {}
  Lease(Lease&& other) noexcept
      : strand_(std::exchange(other.strand_, nullptr)), booking_(std::move(other.booking_)) {}
  ~Lease() { release(); }

  // Each takes the cache hit if the engine has told it, and does nothing once the lease has ended.
  void complete_prefill(std::optional<std::size_t> reported_hit);
  // `output` is that of a reply whose rank has come to its end.
  void release(std::optional<std::size_t> reported_hit = std::nullopt,
               std::optional<std::vector<TokenId>> output = std::nullopt);

 private:
  RoutingStrand* strand_;
  routing::Booking booking_;
};

struct Target {
  std::shared_ptr<const Worker> worker;
  std::optional<std::size_t> rank;
  std::optional<engines::PrefixSource> source;
};

// A routing::Decision that has left the strand.
struct Assignment {
  std::vector<Target> targets;  // one for each leg, in the order in which the cache moves
  routing::Route route;
  std::shared_ptr<const Roster> roster;  // which the ids in `route` refer to
  Lease prefill_load;
  Lease decode_load;
};

// A request's wait for its workers. It is used on one event loop.
class Wait {
 public:
  explicit Wait(Fleet& fleet);

  net::Task<Result<Assignment>> route(routing::Request request, TimePoint deadline);
  // Ends the wait early, unless the answer is on its way.
  void cancel();

 private:
  friend class RoutingStrand;

  RoutingStrand& strand_;
  net::EventLoop& home_ = net::EventLoop::current();
  std::optional<routing::RequestId> id_;  // while it waits
  std::optional<Result<Assignment>> answer_;
  TimePoint alarm_;  // at which it has to ring the strand
  net::Wakeup changed_;
};

// One model's workers. It finds out what they are, watches their health, follows their caches, and
// routes requests among them. Every method may be called from any thread.
class Fleet {
 public:
  Fleet();
  ~Fleet();

  // These block, so they are not for an event loop. Workers that stay keep their index and their
  // load. It gives newcomers 3 s to answer. Those that go stay for as long as no others can serve.
  void configure(const FleetConfig& config, const Monitoring& monitoring);
  // These outlast `configure`. `add` refuses an address that the config or a source gives, and
  // `set_standing` one that is not known.
  Result<> add(WorkerConfig worker);
  Result<> set_standing(const net::Address& worker, Standing standing);
  // Until every member is up or down.
  void wait_for_contact(Duration timeout);
  // Why each source that has no workers, or no news of them, has none.
  std::vector<std::string> source_problems();
  // What the workers that are up are like, and how fast they have been.
  routing::Survey survey();
  // It contacts nothing after this.
  void stop();

  // Where a request would go, without sending it.
  net::Task<Result<routing::Route>> explain(routing::Request request);
  net::Task<std::vector<WorkerStatus>> status();

  std::shared_ptr<const Roster> roster() const;
  // Batches of KV events that have been read and not yet applied.
  std::size_t event_backlog() const;
  // Spent so far on deciding and on the books, which only one thread at a time can do.
  Duration routing_time() const;
  // The CPU time so far of each thread that reads KV events.
  std::vector<Duration> event_times() const;

  // Has a worker checked now, because a request to it failed.
  void suspect(routing::WorkerId worker);

 private:
  friend class Wait;

  using Sources =
      std::map<std::pair<Origin, std::string>, std::shared_ptr<WorkerSource>>;  // by host
  // Why workers that are no longer listed may have to stay until others are up.
  enum class Swap { none, by_source, by_reload };

  void change_members(const std::function<void(Membership&)>& change);
  bool list_workers();  // on the loop; returns whether any is new
  void drop_leavers();
  bool is_served_only_by(const std::set<net::Address>& workers) const;
  Sources sources();
  void follow_sources(const std::stop_token& stop);
  void take_listed_workers(Duration contact_timeout);

  std::unique_ptr<RoutingStrand> routing_;
  std::unique_ptr<News> news_;
  std::atomic<bool> has_leavers_ = false;
  net::TaskGroup tasks_;
  // From here to `monitors_`, these are used only on the loop.
  std::vector<WorkerConfig> entries_;
  Sources sources_;
  // Pods' entries that a reload has dropped, until the new ones have workers of every role.
  std::vector<std::pair<WorkerConfig, std::shared_ptr<WorkerSource>>> replaced_;
  Swap swap_ = Swap::none;
  std::unique_ptr<Membership> membership_;
  std::unique_ptr<EventLoops> event_loops_;
  std::unique_ptr<Monitors> monitors_;
  net::EventLoop loop_{"fleet"};
  std::jthread follower_;
};

}  // namespace baton::fleet
