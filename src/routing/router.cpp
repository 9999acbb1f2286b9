#include "baton/routing/router.h"

#include <set>

#include "planner.h"
#include "predictive.h"

namespace baton::routing {
namespace {

// How many waiting requests are looked at again when a rank runs out of work.
constexpr std::size_t kMaxReconsidered = 32;
constexpr int kMaxSecondThoughts = 8;
constexpr double kStatusPromptTokens = 8192;

struct Waiting {
  Request request;
  TimePoint arrival;
  // In whose line it stands. None while it is in the common line, or about to be placed.
  std::optional<Planner::Choice> choice;
  int second_thoughts = 0;
};

}  // namespace

// Under `predictive` a request is placed when it comes, and waits in its target's line. Under
// Dynamo's queue all wait in one line, and are placed when they leave it.
struct Router::State {
  State(const Settings& given, std::size_t workers)
      : settings(given),
        ledger(std::make_shared<Ledger>(workers)),
        planner(given, *ledger, workers) {}

  bool holds_by_target() const { return settings.policy == Policy::predictive && settings.hold; }
  bool holds_in_common() const {
    return settings.policy == Policy::dynamo && settings.dynamo.queue;
  }

  void refuse(RequestId id, Error error) {
    waiting.erase(id);
    outcomes.push_back({id, std::unexpected(std::move(error))});
  }

  // The prompt must be the one that was looked up last.
  void send(RequestId id, Planner::Choice choice, TimePoint now) {
    const Request& request = waiting.at(id).request;
    const TargetId prefill = choice.target;
    auto completed = planner.add_decode(request, std::move(choice), now);
    if (!completed) return refuse(id, {ErrorKind::unavailable, "no decode worker is up"});
    auto& [decode, route] = *completed;
    ledger->targets[prefill].last_chosen = ledger->targets[decode].last_chosen =
        ++ledger->decisions;
    planner.chooser().note_sent(prefill, request);
    outcomes.push_back({id, ledger->book(id, request, prefill, decode, std::move(route), now)});
    waiting.erase(id);
  }

  const Line::Place& first_in_line(TargetId target) const {
    return Predictive::next_to_leave(*ledger, target, clock_seconds(last_advance));
  }

  double release_time(TargetId target) const {
    return Predictive::release_time(*ledger, target, first_in_line(target));
  }

  // For the prompt that was looked up last.
  Line::Place place_in_line(RequestId id, TargetId target, TimePoint now) const {
    const Waiting& entry = waiting.at(id);
    const Question question{
        *ledger, entry.request, {}, clock_seconds(now), clock_seconds(entry.arrival)};
    return Predictive::place_in_line(question, target, id);
  }

  void place(RequestId id, TimePoint now, bool fresh) {
    Waiting& entry = waiting.at(id);
    auto choice = planner.choose_prefill(entry.request, entry.arrival, now, fresh);
    if (!choice) return refuse(id, choice.error());
    const TargetId target = choice->target;
    Line& line = ledger->targets[target].line;
    const Line::Place place = place_in_line(id, target, now);
    const bool may_go =
        line.empty() && Predictive::release_time(*ledger, target, place) <= clock_seconds(now);
    if (may_go || !holds_by_target()) return send(id, std::move(*choice), now);

    line.add(place);
    lines.insert(target);
    ledger->targets[target].last_chosen = ++ledger->decisions;
    ledger->caches.note_waiting(id, target, entry.request, place.key);
    entry.choice = std::move(*choice);
  }

  // Takes a request out of whatever line it stands in.
  std::optional<Planner::Choice> leave_line(RequestId id) {
    auto choice = std::exchange(waiting.at(id).choice, std::nullopt);
    Line& line = choice ? ledger->targets[choice->target].line : common_line;
    line.remove(id, waiting.at(id).request.tenant.id);
    if (choice && line.empty()) lines.erase(choice->target);
    ledger->caches.note_dropped(id);
    return choice;
  }

  void release_first(TargetId target, TimePoint now) {
    const Line::Place first = first_in_line(target);
    Waiting& entry = waiting.at(first.request);
    Planner::Choice choice = *leave_line(first.request);
    ledger->caches.look_up(*entry.request.prompt, Expecting::sent, now);
    // If its prefix was evicted while it waited, it is no longer the short request that it was.
    const Line::Place current = place_in_line(first.request, target, now);
    const bool grew = current.seconds > 1.5 * first.seconds + 0.5;
    if (grew && entry.second_thoughts++ < kMaxSecondThoughts)
      return place(first.request, now, false);
    ledger->targets[target].line.charge(current);
    send(first.request, std::move(choice), now);
  }

  void release_due(TimePoint now) {
    for (const TargetId target : std::vector(lines.begin(), lines.end())) {
      const auto is_due = [&] {
        return lines.contains(target) && release_time(target) <= clock_seconds(now);
      };
      if (!is_due()) continue;
      while (is_due()) release_first(target, now);
      if (lines.contains(target) &&
          Predictive::may_go_early(*ledger, target, first_in_line(target)) &&
          ledger->tail.wants_probe())
        release_first(target, now);
    }
  }

  // In the order in which they would have left. They all leave their lines first, or one would
  // follow another's prefix back to a worker that is gone.
  void place_all_again(TimePoint now) {
    std::vector<Line::Place> places;
    for (const TargetId target : lines)
      std::ranges::copy(ledger->targets[target].line.places(), std::back_inserter(places));
    std::ranges::sort(places, {}, &Line::Place::key);
    // After a change of policy, those of the common line take their places by when they came.
    if (!holds_in_common()) std::ranges::copy(common_line.places(), std::back_inserter(places));
    for (const Line::Place& each : places) leave_line(each.request);
    for (const Line::Place& each : places) enter(each.request, now, false);
  }

  // Places requests again until one goes to `idle`: by priority, and then from the back of the
  // lines.
  void find_work_for(TargetId idle, TimePoint now) {
    std::vector<std::tuple<std::int64_t, double, RequestId>> order;
    for (const TargetId target : lines) {
      double wait = ledger->targets[target].backlog.wait(clock_seconds(now));
      for (const Line::Place& each : ledger->targets[target].line.places()) {
        order.emplace_back(waiting.at(each.request).request.priority, wait, each.request);
        wait += each.seconds;
      }
    }
    const auto last = order.begin() + std::min<std::ptrdiff_t>(std::ssize(order), kMaxReconsidered);
    std::ranges::partial_sort(order, last, std::greater());
    order.erase(last, order.end());
    for (const auto& [priority, wait, id] : order) {
      if (ledger->targets[idle].backlog.size() > 0) return;
      leave_line(id);
      place(id, now, false);
    }
  }

  void join_common_line(RequestId id, TimePoint now) {
    const Request& request = waiting.at(id).request;
    ledger->caches.look_up(*request.prompt, planner.chooser().expecting(), now);
    const auto credits = ledger->caches.credits();
    const double uncached = static_cast<double>(request.prompt->tokens()) -
                            (credits.empty() ? 0 : std::ranges::max(credits));
    const auto boost = static_cast<double>(1 + std::max<std::int64_t>(request.priority, 0));
    common_line.add({.request = id,
                     .key = uncached / boost,
                     .new_tokens = uncached,
                     .has_priority = request.priority > 0,
                     .tenant = request.tenant});
  }

  void enter(RequestId id, TimePoint now, bool fresh) {
    holds_in_common() ? join_common_line(id, now) : place(id, now, fresh);
  }

  void release_common_line(TimePoint now) {
    while (!common_line.empty()) {
      const Line::Place first = *common_line.firsts()[0];
      const RequestId id = first.request;
      const auto starters = planner.starters(waiting.at(id).request);
      const auto is_busy = [&](TargetId target) {
        return ledger->targets[target].load.prefill_tokens > settings.dynamo.queue_tokens;
      };
      if (starters && std::ranges::all_of(*starters, is_busy)) return;
      leave_line(id);
      common_line.charge(first);
      place(id, now, true);
    }
  }

  Settings settings;
  std::shared_ptr<Ledger> ledger;
  Planner planner;
  std::unordered_map<RequestId, Waiting> waiting;
  std::set<TargetId> lines;  // the targets whose line is not empty
  Line common_line;
  bool fleet_changed = false;
  TimePoint last_advance;
  std::vector<Outcome> outcomes;
};

Router::Router(Settings settings, std::size_t workers)
    : state_(std::make_unique<State>(settings, workers)) {}

Router& Router::operator=(Router&&) noexcept = default;
Router::~Router() = default;

void Router::set_up(WorkerId worker, WorkerSpec spec) {
  spec.up = true;
  state_->ledger->set_up(worker, spec);
  state_->planner.set_spec(worker, std::move(spec));
  state_->fleet_changed = true;
}

void Router::set_down(WorkerId worker) {
  WorkerSpec spec = specs()[worker];
  if (!std::exchange(spec.up, false)) return;
  for (const TargetId target : state_->ledger->targets_of(worker))
    state_->planner.chooser().forget(target);
  state_->ledger->set_down(worker);
  state_->planner.set_spec(worker, std::move(spec));
  state_->fleet_changed = true;
}

void Router::enrol(WorkerId worker) {
  state_->ledger->enrol(worker);
}

void Router::presume(WorkerId worker, WorkerSpec spec) {
  state_->planner.set_spec(worker, std::move(spec));
}

void Router::retire(WorkerId worker) {
  set_down(worker);
  // No prefill worker has this layout.
  state_->planner.set_spec(worker, {.role = Role::decode, .layout = {.engine = "retired"}});
}

void Router::set_settings(const Settings& settings) {
  if (std::exchange(state_->settings, settings) == settings) return;
  state_->planner.set_settings(settings);
  state_->fleet_changed = true;
}

void Router::report_load(WorkerId worker, std::span<const ReportedLoad> ranks) {
  const std::span<const TargetId> targets = state_->ledger->targets_of(worker);
  std::vector<ReportedLoad> sums(targets.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    ReportedLoad& sum = sums[std::min(rank, sums.size() - 1)];
    sum.running += ranks[rank].running;
    sum.waiting += ranks[rank].waiting;
    sum.used_tokens += ranks[rank].used_tokens;
  }
  for (std::size_t i = 0; i < targets.size(); ++i) state_->ledger->report_load(targets[i], sums[i]);
}

void Router::apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events) {
  state_->ledger->apply(worker, rank, events);
}

void Router::note_other_block_size(WorkerId worker, std::size_t rank) {
  state_->ledger->caches.note_other_block_size(state_->ledger->target_of(worker, rank));
}

void Router::submit(RequestId id, Request request, TimePoint now) {
  state_->waiting.emplace(id, Waiting{std::move(request), now});
  state_->enter(id, now, true);
}

bool Router::cancel(RequestId id) {
  if (!state_->waiting.contains(id)) return false;
  state_->leave_line(id);
  state_->waiting.erase(id);
  return true;
}

std::vector<Outcome> Router::advance(TimePoint now) {
  State& state = *state_;
  state.last_advance = now;
  if (std::exchange(state.fleet_changed, false)) state.place_all_again(now);
  state.release_due(now);
  for (const TargetId idle : state.ledger->take_idled()) {
    if (!state.lines.empty() && state.ledger->targets[idle].backlog.size() == 0)
      state.find_work_for(idle, now);
  }
  state.release_common_line(now);
  return std::exchange(state.outcomes, {});
}

std::optional<TimePoint> Router::next_release() const {
  if (state_->lines.empty()) return std::nullopt;
  const auto release_time = [&](TargetId target) { return state_->release_time(target); };
  const double soonest = release_time(std::ranges::min(state_->lines, {}, release_time));
  // Rounding must not make it a moment too early.
  return TimePoint(from_seconds(soonest)) + std::chrono::microseconds(1);
}

Result<Route> Router::explain(const Request& request, TimePoint now) {
  auto choice = state_->planner.choose_prefill(request, now, now, false);
  if (!choice) return std::unexpected(choice.error());
  return std::move(state_->planner.add_decode(request, std::move(*choice), now).value().second);
}

std::vector<AlertChange> Router::take_alert_changes() {
  std::vector<AlertChange> changes;
  for (const auto& [target, alert, raised] : state_->ledger->caches.take_alert_changes())
    changes.push_back({state_->ledger->targets[target].placement, alert, raised});
  return changes;
}

std::span<const WorkerSpec> Router::specs() const {
  return state_->planner.specs();
}

std::vector<RankStatus> Router::status(WorkerId worker) const {
  const Ledger& ledger = *state_->ledger;
  const double typical_seconds = ledger.model.seconds(PrefillWork::of(kStatusPromptTokens, 0));
  std::vector<RankStatus> statuses;
  for (const TargetId id : ledger.targets_of(worker)) {
    const Target& target = ledger.targets[id];
    statuses.push_back(
        {.load = target.own_load(),
         .others_load = target.others_load,
         .waiting = target.line.size(),
         .routed = target.routed,
         .prefill_tokens_per_second = kStatusPromptTokens / (target.slowness * typical_seconds)});
    ledger.caches.describe(id, statuses.back());
  }
  return statuses;
}

std::size_t Router::waiting() const {
  return state_->waiting.size();
}

}  // namespace baton::routing
