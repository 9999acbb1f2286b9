#pragma once

#include <unordered_map>

#include "baton/routing/router.h"

#include "planner.h"

namespace baton::routing {

struct Submission {
  RequestId id = 0;
  Request request;
  TimePoint arrival;
  bool is_fresh = true;        // no target has been picked for it yet
  int times_placed_again = 0;  // how often its prefix has gone while it waited
};

// A queue discipline: where requests wait in the router, and which of them leaves next. This one
// sends each at once. In the others, tenants share every Line by their weights.
class Discipline {
 public:
  explicit Discipline(Planner& planner) : planner_(planner), ledger_(planner.ledger()) {}
  virtual ~Discipline() = default;

  virtual void enter(Submission submission, TimePoint now) { place(std::move(submission), now); }
  // Nothing if it does not wait here.
  virtual std::optional<Submission> withdraw(RequestId /*id*/) { return std::nullopt; }
  // Those that wait, in the order in which they would leave.
  virtual std::vector<Line::Place> places() const { return {}; }
  virtual std::size_t size() const { return 0; }
  // Whether requests have their targets while they wait, and so must be placed again when the
  // fleet changes.
  virtual bool binds_targets() const { return false; }

  // Sends the requests whose time has come. The `idled` targets have run out of prefills.
  virtual void release(TimePoint /*now*/, std::span<const TargetId> /*idled*/) {}
  // When `release` is due if nothing else happens before.
  virtual std::optional<TimePoint> next_release() const { return std::nullopt; }

  std::vector<Outcome> outcomes;  // for the router to take

 protected:
  // Nothing if the request is refused.
  std::optional<Planner::Pick> pick_target(Submission& submission, const Hits& hits, TimePoint now);
  void send(const Submission& submission, const Hits& hits, Planner::Pick pick, TimePoint now);
  // Picks a target and sends the request there.
  void place(Submission submission, TimePoint now);

  Planner& planner_;
  Ledger& ledger_;
};

// A request is placed when it comes, and waits in its target's line until that is nearly idle.
std::unique_ptr<Discipline> make_target_lines(Planner& planner);
// Dynamo's queue. All wait in one line while every target has more than `busy_tokens` to compute,
// and are placed when they leave it.
std::unique_ptr<Discipline> make_common_line(Planner& planner, std::size_t busy_tokens);

}  // namespace baton::routing
