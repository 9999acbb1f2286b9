#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "baton/routing/cache_follower.h"
#include "baton/routing/decision.h"
#include "baton/routing/settings.h"
#include "baton/routing/survey.h"

namespace baton::routing {

// A sign that what we believe of a rank's cache is wrong.
enum class Alert { no_events, hit_shortfall, events_silent, block_size_mismatch };

inline constexpr std::array<std::string_view, 4> kAlertNames{
    "no_events", "hit_shortfall", "events_silent", "block_size_mismatch"};

struct AlertChange {
  Placement placement;
  Alert alert;
  bool raised = false;
};

struct RankStatus {
  Load load;
  Load others_load;  // from other routers
  std::size_t waiting = 0;
  std::size_t indexed_blocks = 0;
  std::uint64_t orphan_blocks = 0;
  std::uint64_t routed = 0;
  double trust = 1;  // the share of a predicted hit that is counted
  std::array<bool, kAlertNames.size()> alerts{};
  double prefill_tokens_per_second = 0;  // as learned, for a cold prompt of 8,192 tokens
};

struct Outcome {
  RequestId request = 0;
  Result<Decision> decision;
};

// Decides where one model's requests go, and when. It and its bookings belong to one thread. After
// any call that changes it, and after a booking ends, its owner calls `advance`.
class Router {
 public:
  Router(Settings settings, std::size_t workers);
  Router& operator=(Router&&) noexcept;
  ~Router();

  // A worker's cache is forgotten when it goes down. Its load stays until the bookings end, and the
  // requests that wait for it are placed again.
  void set_up(WorkerId worker, WorkerSpec spec);
  void set_down(WorkerId worker);
  // Readies an id for a newcomer: the next one, or one whose worker is retired and has no load
  // left.
  void enrol(WorkerId worker);
  // What a worker that is not up may turn out to be. A request that only it could serve is not
  // called wrong.
  void presume(WorkerId worker, WorkerSpec spec);
  // It is down for good, so no request is told to wait for it.
  void retire(WorkerId worker);
  void set_settings(const Settings& settings);
  // Whatever of this is not ours counts as other routers' load, until the next report.
  void report_load(WorkerId worker, std::span<const ReportedLoad> ranks);
  // Null if the worker is down or has no cache. It counts only until the worker is set up or down.
  std::shared_ptr<CacheFollower> follower(WorkerId worker, std::size_t rank);
  // Takes in what the rank's follower has read.
  void apply(WorkerId worker, std::size_t rank, CacheFollower& follower);
  // The same with the follower's steps, for a caller that has only the one thread.
  void apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events);
  void note_other_block_size(WorkerId worker, std::size_t rank);

  // The caller gives each request its own id. Its outcome comes from `advance`, unless it is
  // cancelled.
  void submit(RequestId id, Request request, TimePoint now);
  // Whether it was still waiting.
  bool cancel(RequestId id);
  // The requests that are to be sent now, or refused.
  std::vector<Outcome> advance(TimePoint now);
  // When `advance` is due if nothing else happens before.
  std::optional<TimePoint> next_release() const;

  // Where the request would go if it came now. It books nothing, but its hits count as uses.
  Result<Route> explain(const Request& request, TimePoint now);

  std::vector<AlertChange> take_alert_changes();
  std::span<const WorkerSpec> specs() const;
  std::vector<RankStatus> status(WorkerId worker) const;
  std::size_t waiting() const;
  Survey survey() const;
  // By worker: the cached tokens that would be lost with it, which are those that no other worker
  // of its role holds. A token counts half for every 5 minutes since its last use. It can take
  // milliseconds.
  std::vector<std::size_t> cache_losses(TimePoint now);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::routing
