#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <unordered_map>

#include "baton/fleet/fleet.h"
#include "baton/net/thread_pool.h"

namespace baton::fleet {

// One rank's batches that are applied in one step.
struct GatheredEvents {
  std::vector<routing::KvEvent> events;
  // Those with pages of an unexpected size, since the last that stored blocks.
  std::size_t odd_batches = 0;
  bool has_gpu_stores = false;
};

// The one owner of a model's index and load. Other threads reach the router only through here.
class RoutingStrand {
 public:
  RoutingStrand() { publish_roster(); }

  // For threads that cannot wait for a visit to the strand.
  std::shared_ptr<const Roster> roster() const;

  void set_settings(const routing::Settings& settings);
  // For a newcomer, and for one that was retired and may still have load.
  void enrol(routing::WorkerId id, WorkerConfig worker, ModelTraits model);
  void readmit(routing::WorkerId id, WorkerConfig worker, ModelTraits model);
  void retire(routing::WorkerId id, Standing standing, std::weak_ptr<Vitals> vitals);
  // Blocks until every worker that was enrolled before is up or down.
  void wait_for_contact(Duration timeout);

  // These two block until the strand has made the changes before them.
  routing::Survey survey();
  void catch_up();

  void report_load(routing::WorkerId worker, std::vector<routing::ReportedLoad> ranks);
  void set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed);
  // For a change in its facts or its keys that routing does not depend on.
  void update(std::shared_ptr<const Worker> worker);
  void set_down(routing::WorkerId worker, std::string reason);
  // These two call the Router for a feed. They do nothing once the feed `is_stopped`, because its
  // worker's id may by then belong to another worker.
  net::Task<std::shared_ptr<routing::CacheFollower>> follower(routing::WorkerId worker,
                                                              std::size_t rank,
                                                              const std::atomic<bool>& is_stopped);
  net::Task<> apply(routing::WorkerId worker, std::size_t rank, const GatheredEvents& gathered,
                    routing::CacheFollower& follower, const std::atomic<bool>& is_stopped);
  std::size_t event_backlog() const { return event_backlog_; }
  // The CPU time of all changes so far, as estimated from a random sample.
  Duration busy_time() const { return busy_time_; }

  // `wait` is always answered, once, on its own loop.
  routing::RequestId submit(routing::Request request, Wait& wait);
  void cancel(routing::RequestId id);
  // The time has come that a waiting request was given to keep.
  void ring_alarm(routing::RequestId keeper);
  // Runs a job on the strand, and then sends off the requests that it made room for.
  void change(net::Job job);
  // The same for a request's own change, which runs on the caller's loop unless much waits.
  void change_for_request(net::Job job);

  net::Task<Result<routing::Route>> explain(routing::Request request);
  net::Task<std::vector<WorkerStatus>> status();

 private:
  // For the router's next release.
  struct Alarm {
    TimePoint time;
    routing::RequestId keeper = 0;
  };

  void await_contact(routing::WorkerId id, const WorkerConfig& worker, const ModelTraits& model);
  void refresh_cache_losses();
  void change_here_if_free(net::Job job);
  void make_change(net::Job job);
  void advance();
  void set_alarm(TimePoint time);
  void answer(routing::RequestId id, Result<Assignment> assignment);
  void log_alert(const routing::AlertChange& change) const;
  Assignment to_assignment(routing::Decision decision);
  void log_mismatches(const Worker& newcomer);
  void publish_roster();
  void tell_if_all_contacted();

  routing::Router router_{{}, 0};
  std::vector<WorkerStatus> statuses_;
  std::vector<std::shared_ptr<const Worker>> presumed_;  // stand in for those that have not been up
  std::set<std::string> logged_mismatches_;
  std::atomic<routing::RequestId> last_id_ = 0;
  std::atomic<std::size_t> event_backlog_ = 0;
  std::atomic<Duration> busy_time_{};
  std::minstd_rand sampler_{static_cast<std::uint32_t>(random_u64())};
  std::atomic<std::size_t> waiting_ = 0;
  std::atomic<std::size_t> ranks_ = 0;
  std::unordered_map<routing::RequestId, Wait*> waits_;
  std::vector<std::promise<void>> contact_waiters_;
  std::optional<Alarm> alarm_;
  TimePoint cache_losses_due_;

  mutable std::mutex roster_mutex_;
  std::shared_ptr<const Roster> roster_;

  net::ThreadPool strand_{"route", 1};  // last, so that its jobs end before the rest goes
};

}  // namespace baton::fleet
