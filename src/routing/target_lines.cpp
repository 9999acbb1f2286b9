#include <set>

#include "discipline.h"
#include "predictive.h"

namespace baton::routing {
namespace {

// How many waiting requests are looked at again when a rank runs out of work.
constexpr std::size_t kMaxReconsidered = 32;
// How often one request is placed again because its prefix has gone.
constexpr int kMostTimesPlacedAgain = 8;

class TargetLines final : public Discipline {
 public:
  using Discipline::Discipline;

  void enter(Submission submission, TimePoint now) override {
    const Hits hits = planner_.look_up(submission.request, now);
    auto pick = pick_target(submission, hits, now);
    if (!pick) return;
    const TargetId target = pick->target;
    Line& line = ledger_.targets[target].line;
    const Line::Place place = place_in_line(submission, hits, target, now);
    if (line.empty() && Predictive::release_time(ledger_, target, place) <= clock_seconds(now))
      return send(submission, hits, std::move(*pick), now);

    const Waiting& entry = waiting_[place.request] = {std::move(submission), std::move(*pick)};
    line.add(place);
    lines_.insert(target);
    ledger_.targets[target].last_chosen = ++ledger_.decisions;
    ledger_.caches.note_waiting(place.request, target, entry.submission.request, place.key);
  }

  std::optional<Submission> withdraw(RequestId id) override {
    return waiting_.contains(id) ? std::optional(leave_line(id).submission) : std::nullopt;
  }

  std::vector<Line::Place> places() const override {
    std::vector<Line::Place> all;
    for (const TargetId target : lines_)
      std::ranges::copy(ledger_.targets[target].line.places(), std::back_inserter(all));
    std::ranges::sort(all, {}, &Line::Place::key);
    return all;
  }

  std::size_t size() const override { return waiting_.size(); }
  bool binds_targets() const override { return true; }

  void release(TimePoint now, std::span<const TargetId> idled) override {
    last_release_ = now;
    // A copy, since releasing changes the set.
    lines_seen_.assign(lines_.begin(), lines_.end());
    for (const TargetId target : lines_seen_) release_due(target, now);
    for (const TargetId idle : idled) {
      if (!lines_.empty() && ledger_.targets[idle].backlog.size() == 0) find_work_for(idle, now);
    }
  }

  std::optional<TimePoint> next_release() const override {
    if (lines_.empty()) return std::nullopt;
    const auto time_of = [this](TargetId target) { return release_time(target); };
    // Rounding must not make it a moment too early.
    return TimePoint(from_seconds(time_of(std::ranges::min(lines_, {}, time_of)))) +
           std::chrono::microseconds(1);
  }

 private:
  struct Waiting {
    Submission submission;
    Planner::Pick pick;
  };

  const Line::Place& first_in_line(TargetId target) const {
    return Predictive::next_to_leave(ledger_, target, clock_seconds(last_release_));
  }

  double release_time(TargetId target) const {
    return Predictive::release_time(ledger_, target, first_in_line(target));
  }

  Line::Place place_in_line(const Submission& submission, const Hits& hits, TargetId target,
                            TimePoint now) const {
    const Question question{ledger_, submission.request, hits,
                            {},      clock_seconds(now), clock_seconds(submission.arrival)};
    return Predictive::place_in_line(question, target, Supply::quickest(question, target),
                                     submission.id);
  }

  Waiting leave_line(RequestId id) {
    Waiting entry = std::move(waiting_.extract(id).mapped());
    Line& line = ledger_.targets[entry.pick.target].line;
    line.remove(id, entry.submission.request.tenant.id);
    if (line.empty()) lines_.erase(entry.pick.target);
    ledger_.caches.note_dropped(id);
    return entry;
  }

  void release_first(TargetId target, TimePoint now) {
    const Line::Place first = first_in_line(target);
    auto [submission, pick] = leave_line(first.request);
    const Hits hits = planner_.look_up(submission.request, Expecting::sent, now);
    // If its prefix was evicted while it waited, it is no longer the short request that it was.
    const Line::Place current = place_in_line(submission, hits, target, now);
    const bool grew = current.seconds > 1.5 * first.seconds + 0.5;
    if (grew && submission.times_placed_again++ < kMostTimesPlacedAgain)
      return enter(std::move(submission), now);
    ledger_.targets[target].line.charge(current);
    send(submission, hits, std::move(pick), now);
  }

  void release_due(TargetId target, TimePoint now) {
    const auto is_due = [&] {
      return lines_.contains(target) && release_time(target) <= clock_seconds(now);
    };
    if (!is_due()) return;
    while (is_due()) release_first(target, now);
    if (lines_.contains(target) &&
        Predictive::may_go_early(ledger_, target, first_in_line(target)) &&
        ledger_.tail.wants_probe())
      release_first(target, now);
  }

  // Places requests again until one goes to `idle`: by priority, and then from the back of the
  // lines.
  void find_work_for(TargetId idle, TimePoint now) {
    std::vector<std::tuple<std::int64_t, double, RequestId>> order;
    for (const TargetId target : lines_) {
      double wait = ledger_.targets[target].backlog.wait(clock_seconds(now));
      for (const Line::Place& each : ledger_.targets[target].line.places()) {
        order.emplace_back(waiting_.at(each.request).submission.request.priority, wait,
                           each.request);
        wait += each.seconds;
      }
    }
    const auto last = order.begin() + std::min<std::ptrdiff_t>(std::ssize(order), kMaxReconsidered);
    std::ranges::partial_sort(order, last, std::greater());
    order.erase(last, order.end());
    for (const auto& [priority, wait, id] : order) {
      if (ledger_.targets[idle].backlog.size() > 0) return;
      enter(leave_line(id).submission, now);
    }
  }

  std::unordered_map<RequestId, Waiting> waiting_;
  std::set<TargetId> lines_;  // the targets whose line is not empty
  std::vector<TargetId> lines_seen_;
  TimePoint last_release_;
};

}  // namespace

std::unique_ptr<Discipline> make_target_lines(Planner& planner) {
  return std::make_unique<TargetLines>(planner);
}

}  // namespace baton::routing
