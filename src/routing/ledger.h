#pragma once

#include <unordered_map>

#include "backlog.h"
#include "caches.h"
#include "decode_model.h"
#include "line.h"
#include "pauses.h"
#include "success_record.h"
#include "traffic.h"

namespace baton::routing {

struct Target {
  Backlog backlog;
  Line line;
  Load load;
  Load others_load;  // the part of it that other routers sent
  // What its worker's prefills take against the typical worker's, over its parallelism.
  double slowness = 1;
  std::uint64_t last_chosen = 0;  // a count of decisions; 0 if never

  Placement placement;
  Role role = Role::both;
  std::size_t ranks = 1;        // several if its worker picks among them
  std::size_t parallelism = 1;  // prompts that it computes side by side
  double capacity_tokens = 0;
  double max_running = 0;
  std::uint64_t routed = 0;
  bool has_cache = false;
  bool takes_handoffs = false;
  bool deterministic = false;
  // Targets with the same number can fetch from each other.
  std::optional<std::size_t> fetch_group;
  // The replies of ours that run on it, if it is a decode rank.
  std::size_t replies = 0;
  // The prompt tokens of our requests that it is decoding, whatever its role.
  std::size_t running_tokens = 0;
  // The time of all the prefills that it has ended, by our model.
  double prefill_seconds = 0;

  Load own_load() const {
    return {load.requests - others_load.requests, load.prefill_tokens - others_load.prefill_tokens,
            load.decode_tokens - others_load.decode_tokens};
  }
  // The share of its memory that it would use with one more prompt, and some output for each.
  double fill_with(std::size_t prompt_tokens) const {
    constexpr std::size_t kOutputTokens = 512;
    return static_cast<double>(load.decode_tokens + prompt_tokens +
                               kOutputTokens * (load.requests + 1)) /
           capacity_tokens;
  }
  bool has_room_for(std::size_t prompt_tokens) const {
    return load.requests == 0 ||
           (fill_with(prompt_tokens) <= 1 && static_cast<double>(load.requests) < max_running);
  }
};

// The fleet as routing sees it: each target's load, speed and cache. It books requests, and learns
// from how they end. Bookings share it with the router, since they may outlive that.
class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  explicit Ledger(std::size_t worker_count) : workers_(worker_count) {}

  void enrol(WorkerId newcomer);
  void set_up(WorkerId id, const WorkerSpec& spec);
  void set_down(WorkerId worker);
  void report_load(TargetId id, const ReportedLoad& reported);
  void apply(WorkerId worker, std::size_t rank, CacheFollower& follower);
  std::span<const TargetId> targets_of(WorkerId worker) const {
    return std::span(workers_[worker].targets).first(workers_[worker].active);
  }
  TargetId target_of(WorkerId worker, std::size_t rank) const;

  // The targets of a route.
  struct Path {
    TargetId prefill;
    TargetId decode;             // the same as `prefill` if there is no hand-off
    std::size_t decode_hit = 0;  // what a hand-off need not move
  };

  Decision book(RequestId id, const Request& request, const Path& path, Route route, TimePoint now);
  void complete_prefill(RequestId id, TimePoint now, std::optional<std::size_t> reported_hit);
  void report_hit(RequestId id, TimePoint now, std::size_t reported_hit);
  void report_reply(RequestId id, TimePoint now, std::span<const TokenId> output);
  void end(RequestId id, Booking::Phase phase);
  // To be called after bookings have changed.
  void note_time(TimePoint now);

  // The chance that a fetch to or from the target brings its prefix.
  double fetch_success(TargetId id, double now) const {
    return workers_[targets[id].placement.worker].fetches.success(now);
  }

  bool can_serve_alone(WorkerId id, double now) const {
    return workers_[id].serving_alone.success(now) >= SuccessRecord::kLeast;
  }

  // What a worker's prefills take against the typical worker's.
  double slowness_of(WorkerId id) const { return workers_[id].slowness.factor(); }

  // The targets that have run out of prefills since the last call.
  std::vector<TargetId> take_idled() { return std::exchange(idled_, {}); }

  std::vector<Target> targets;
  Caches caches;
  PrefillModel model;
  DecodeModel decode_model;
  TailShare tail;
  Traffic traffic;
  Pauses pauses;
  std::size_t prefill_targets = 0;  // that are up
  std::size_t decode_targets = 0;
  std::uint64_t decisions = 0;

 private:
  struct Worker {
    std::vector<TargetId> targets;  // also those from when it had more ranks, for their load
    std::size_t active = 0;
    std::size_t prefill_targets = 0;
    std::size_t decode_targets = 0;
    Slowness slowness;
    SuccessRecord fetches;        // at either end
    SuccessRecord serving_alone;  // of a decode worker
    bool warmed_up = false;
  };

  // A prefill whose end we will not see.
  struct Unseen {
    double left(double now) const { return std::clamp(due - now, 0.0, seconds); }

    double due = 0;
    double seconds = 0;
  };

  struct Entry {
    // With the hit that the engine has reported, or else the predicted one.
    PrefillWork work(std::size_t hit) const;
    std::size_t own_hit() const { return predicted_hit - (fetch ? fetch->tokens : 0); }

    Path path;
    std::shared_ptr<const PromptBlocks> prompt;
    std::size_t predicted_hit;
    std::optional<Fetch> fetch;
    std::optional<WorkerId> failed_other_way;
    Caches::EventMark prefill_events;
    Caches::EventMark decode_events;
    std::size_t booked_tokens = 0;  // of prefill
    Unseen unseen;
    bool prefilling = true;
    std::optional<TimePoint> computed;
    bool decoding = true;
    bool is_reply = false;  // it counts among its target's `replies`
    bool hit_reported = false;
    // How its decode rank stood when the reply began.
    struct ReplyStart {
      double running_tokens;
      double prefill_seconds;
    };
    std::optional<ReplyStart> reply_start;
  };

  void note_way_worked(const Entry& entry, double now);
  bool keeps_prompt(const Path& path) const;
  void begin_reply(Entry& entry);
  double running_tokens_on(TargetId id) const;
  void learn_decoding(const Entry& entry, TimePoint now, std::size_t output_tokens);
  void learn(WorkerId id, const Backlog::Lesson& lesson);
  void set_slowness(WorkerId worker);

  std::vector<Worker> workers_;
  std::unordered_map<RequestId, Entry> entries_;
  std::vector<TargetId> idled_;
  std::vector<std::pair<CacheLayout, bool>> fetch_groups_;  // and whether it is deterministic
  std::size_t replies_ = 0;                                 // on all decode ranks
  // A booking ends with no time at hand, so these wait for `note_time`.
  std::vector<std::pair<TargetId, Unseen>> dropped_unseen_;
  std::size_t next_to_fade_ = 0;
  double usual_new_tokens_ = 1024;  // of a prompt
};

}  // namespace baton::routing
