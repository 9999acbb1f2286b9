#include "baton/routing/router.h"

#include "discipline.h"
#include "role_survey.h"

namespace baton::routing {
namespace {

constexpr double kStatusPromptTokens = 8192;

}  // namespace

struct Router::State {
  State(const Settings& given, std::size_t workers)
      : settings(given),
        ledger(std::make_shared<Ledger>(workers)),
        planner(given, *ledger, workers),
        queue(planner.chooser().make_discipline(planner)) {}

  // They all leave their lines first, or one would follow another's prefix back to a worker that is
  // gone.
  void place_all_again(TimePoint now) {
    std::vector<Submission> waiting;
    for (const Line::Place& each : queue->places())
      waiting.push_back(*queue->withdraw(each.request));
    if (change == Change::settings) {
      std::vector<Outcome> outcomes = std::move(queue->outcomes);
      queue = planner.chooser().make_discipline(planner);
      queue->outcomes = std::move(outcomes);
    }
    for (Submission& each : waiting) queue->enter(std::move(each), now);
  }

  // Since the last `advance`. Each includes those before it.
  enum class Change { none, fleet, settings };
  void note(Change latest) { change = std::max(change, latest); }

  Settings settings;
  std::shared_ptr<Ledger> ledger;
  Planner planner;
  std::unique_ptr<Discipline> queue;
  Change change = Change::none;
};

Router::Router(Settings settings, std::size_t workers)
    : state_(std::make_unique<State>(settings, workers)) {}

Router& Router::operator=(Router&&) noexcept = default;
Router::~Router() = default;

void Router::set_up(WorkerId worker, WorkerSpec spec) {
  spec.up = true;
  state_->ledger->set_up(worker, spec);
  state_->planner.set_spec(worker, std::move(spec));
  state_->note(State::Change::fleet);
}

void Router::set_down(WorkerId worker) {
  WorkerSpec spec = specs()[worker];
  if (!std::exchange(spec.up, false)) return;
  for (const TargetId target : state_->ledger->targets_of(worker))
    state_->planner.chooser().forget(target);
  state_->ledger->set_down(worker);
  state_->planner.set_spec(worker, std::move(spec));
  state_->note(State::Change::fleet);
}

void Router::enrol(WorkerId worker) {
  state_->ledger->enrol(worker);
}

void Router::presume(WorkerId worker, WorkerSpec spec) {
  state_->planner.set_spec(worker, std::move(spec));
}

void Router::retire(WorkerId worker) {
  set_down(worker);
  state_->planner.set_spec(worker, {.is_retired = true});
}

void Router::set_settings(const Settings& settings) {
  if (std::exchange(state_->settings, settings) == settings) return;
  state_->planner.set_settings(settings);
  state_->note(State::Change::settings);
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

std::shared_ptr<CacheFollower> Router::follower(WorkerId worker, std::size_t rank) {
  return state_->ledger->caches.follower(state_->ledger->target_of(worker, rank), rank);
}

void Router::apply(WorkerId worker, std::size_t rank, CacheFollower& follower) {
  state_->ledger->apply(worker, rank, follower);
}

void Router::apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events) {
  const std::shared_ptr<CacheFollower> reader = follower(worker, rank);
  if (!reader) return;
  reader->read(events);
  apply(worker, rank, *reader);
  reader->settle();
}

void Router::note_other_block_size(WorkerId worker, std::size_t rank) {
  state_->ledger->caches.note_other_block_size(state_->ledger->target_of(worker, rank));
}

void Router::submit(RequestId id, Request request, TimePoint now) {
  state_->queue->enter({id, std::move(request), now}, now);
}

bool Router::cancel(RequestId id) {
  return state_->queue->withdraw(id).has_value();
}

std::vector<Outcome> Router::advance(TimePoint now) {
  using enum State::Change;
  State& state = *state_;
  if (state.change == settings || (state.change == fleet && state.queue->binds_targets()))
    state.place_all_again(now);
  state.change = none;
  state.ledger->note_time(now);
  state.queue->release(now, state.ledger->take_idled());
  return std::exchange(state.queue->outcomes, {});
}

std::optional<TimePoint> Router::next_release() const {
  return state_->queue->next_release();
}

Result<Route> Router::explain(const Request& request, TimePoint now) {
  Planner& planner = state_->planner;
  const Hits hits = planner.look_up(request, now);
  auto pick = planner.pick_prefill(request, hits, now, now, false);
  if (!pick) return std::unexpected(pick.error());
  return std::move(planner.add_decode(request, hits, std::move(*pick), now).value().second);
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
  return state_->queue->size();
}

Survey Router::survey() const {
  const Ledger& ledger = *state_->ledger;
  Survey survey{.settings = state_->settings,
                .can_serve = has_path(specs(), {}, Liveness::up_only),
                .decode_speed = ledger.decode_model.speed()};
  for (const Role role : kRoles) survey.roles[role] = survey_role(specs(), role);

  double speed_sum = 0;
  for (WorkerId id = 0; id < specs().size(); ++id) {
    const WorkerSpec& spec = specs()[id];
    if (spec.up && spec.role != Role::decode)
      speed_sum += static_cast<double>(spec.ranks * spec.pipeline_stages) / ledger.slowness_of(id);
  }
  const auto ranks = static_cast<double>(survey.roles.prefill.ranks + survey.roles.both.ranks);
  if (ledger.model.is_settled() && ranks > 0)
    survey.prefill_speed = ledger.model.speed(ranks / speed_sum);
  return survey;
}

std::vector<std::size_t> Router::cache_losses(TimePoint now) {
  Ledger& ledger = *state_->ledger;
  ledger.traffic.expire_uses(clock_seconds(now));
  std::vector<CacheOwner> owners;
  owners.reserve(ledger.targets.size());
  for (const Target& target : ledger.targets)
    owners.push_back({target.placement.worker, target.role});
  const std::vector<double> sole_tokens = ledger.caches.sole_tokens(owners, now);

  std::vector<std::size_t> losses(specs().size());
  for (TargetId id = 0; id < owners.size(); ++id) {
    // A cache that sends no events is not in the index, so all that it lately used counts.
    const double tokens =
        ledger.caches.is_modelled(id) ? ledger.traffic.of(id).used_tokens : sole_tokens[id];
    losses[owners[id].worker] += static_cast<std::size_t>(std::max(0.0, tokens));
  }
  return losses;
}

}  // namespace baton::routing
