#include "ledger.h"

namespace baton::routing {
namespace {

// For a worker that does not tell its own.
constexpr std::size_t kUnknownCapacityTokens = std::size_t{1} << 21;
constexpr std::size_t kUnknownMaxRunning = 512;

PrefillWork work_of(std::size_t prompt_tokens, std::size_t hit) {
  return PrefillWork::of(static_cast<double>(prompt_tokens),
                         static_cast<double>(std::min(hit, prompt_tokens)));
}

}  // namespace

Booking::~Booking() {
  if (ledger_) ledger_->end(request_, phase_);
}

void Booking::complete(TimePoint now, std::optional<std::size_t> reported_hit) {
  if (ledger_) std::exchange(ledger_, nullptr)->complete_prefill(request_, now, reported_hit);
}

void Booking::report_hit(TimePoint now, std::size_t reported_hit) {
  if (ledger_) ledger_->report_hit(request_, now, reported_hit);
}

void Ledger::enrol(WorkerId newcomer) {
  workers_.resize(std::max(workers_.size(), newcomer + 1));
  workers_[newcomer].active = 0;
  for (const TargetId id : workers_[newcomer].targets) targets[id].routed = 0;
}

void Ledger::set_up(WorkerId id, const WorkerSpec& spec) {
  set_down(id);
  Worker& worker = workers_[id];
  worker.active = spec.pinnable ? spec.ranks : 1;
  worker.slowness = {};
  worker.warmed_up = false;
  const std::size_t ranks_each = spec.ranks / worker.active;
  for (std::size_t rank = 0; rank < worker.active; ++rank) {
    if (rank == worker.targets.size()) {
      worker.targets.push_back(targets.size());
      targets.emplace_back();
    }
    Target& target = targets[worker.targets[rank]];
    target.placement = {id, worker.active > 1 ? std::optional(rank) : std::nullopt};
    target.role = spec.role;
    target.parallelism = ranks_each * spec.pipeline_stages;
    target.capacity_tokens =
        static_cast<double>(ranks_each * spec.capacity_tokens.value_or(kUnknownCapacityTokens));
    target.max_running =
        static_cast<double>(ranks_each * spec.max_running.value_or(kUnknownMaxRunning));
    caches.reset(worker.targets[rank], &spec);
    idled_.push_back(worker.targets[rank]);
  }
  set_slowness(id);
  traffic.resize(targets.size());
  worker.prefill_targets = spec.role == Role::decode ? 0 : worker.active;
  prefill_targets += worker.prefill_targets;
}

void Ledger::set_down(WorkerId worker) {
  prefill_targets -= std::exchange(workers_[worker].prefill_targets, 0);
  for (const TargetId target : targets_of(worker)) {
    caches.reset(target, nullptr);
    report_load(target, {});
  }
}

// Not every engine counts waiting tokens, so other routers' prompts are taken to be like ours.
void Ledger::report_load(TargetId id, const ReportedLoad& reported) {
  Target& target = targets[id];
  const Load own = target.own_load();
  const auto beyond = [](std::size_t all, std::size_t ours) { return all - std::min(all, ours); };
  Load others{.requests = beyond(reported.running + reported.waiting, own.requests)};
  std::size_t prefills = target.role == Role::prefill ? others.requests : 0;
  if (target.role == Role::both)
    prefills = std::min(others.requests, beyond(reported.waiting, target.backlog.size()));
  others.prefill_tokens = prefills * static_cast<std::size_t>(usual_new_tokens_);
  if (target.role != Role::prefill && others.requests > 0)
    others.decode_tokens = beyond(reported.used_tokens, own.decode_tokens);

  target.others_load = others;
  target.load = {own.requests + others.requests, own.prefill_tokens + others.prefill_tokens,
                 own.decode_tokens + others.decode_tokens};
}

TargetId Ledger::target_of(WorkerId worker, std::size_t rank) const {
  const auto own = targets_of(worker);
  return own[std::min(rank, own.size() - 1)];
}

void Ledger::apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events) {
  const TargetId target = target_of(worker, rank);
  caches.apply(target, rank, events);
  if (caches.ranks_seen(target) <= targets[target].parallelism) return;
  targets[target].parallelism = caches.ranks_seen(target);
  set_slowness(worker);
}

Decision Ledger::book(RequestId id, const Request& request, TargetId prefill, TargetId decode,
                      Route route, TimePoint now) {
  const std::size_t tokens = request.prompt->tokens();
  Target& first = targets[prefill];
  Target& last = targets[decode];
  const double seconds = first.slowness * model.seconds(work_of(tokens, route.predicted_hit));
  const double saved =
      model.seconds(work_of(tokens, 0)) - model.seconds(work_of(tokens, route.predicted_hit));
  const auto capacity = static_cast<std::size_t>(first.capacity_tokens);
  traffic.note({prefill, capacity, *request.prompt, route.predicted_hit, seconds, saved},
               clock_seconds(now));

  usual_new_tokens_ += (static_cast<double>(tokens - route.predicted_hit) - usual_new_tokens_) / 16;

  const bool unseen = prefill == decode && !request.shows_first_token;
  const std::size_t booked_tokens = unseen ? 0 : tokens - route.predicted_hit;
  if (unseen) {
    first.backlog.add_unseen(seconds, clock_seconds(now));
  } else {
    // A prefill may not start until decode has room for it, and that wait says nothing of its
    // speed.
    const bool runs_alone = first.parallelism == 1 || first.backlog.size() == 0;
    const double transfer =
        first.slowness * model.transfer_seconds(work_of(tokens, route.predicted_hit));
    // An engine's first request may wait for it to compile its kernels.
    const bool warm = std::exchange(workers_[first.placement.worker].warmed_up, true);
    first.backlog.add(id, {seconds + transfer, tail.share() * seconds + transfer},
                      warm && runs_alone && last.has_room_for(tokens), clock_seconds(now));
  }
  caches.note_sent(id, prefill, request, now);

  // On a `both` worker the request is counted once, for as long as it decodes.
  if (prefill != decode) {
    ++first.load.requests;
    ++first.routed;
  }
  first.load.prefill_tokens += booked_tokens;
  ++last.load.requests;
  ++last.routed;
  last.load.decode_tokens += tokens;
  entries_.emplace(id, Entry{prefill, decode, tokens, route.predicted_hit, booked_tokens,
                             first.backlog.free_at(), unseen ? seconds : 0});
  return {std::move(route), Booking(shared_from_this(), id, Booking::Phase::prefill),
          Booking(shared_from_this(), id, Booking::Phase::decode)};
}

void Ledger::complete_prefill(RequestId id, TimePoint now,
                              std::optional<std::size_t> reported_hit) {
  if (reported_hit) report_hit(id, now, *reported_hit);
  Entry& entry = entries_.at(id);
  entry.computed = now;
  caches.note_computed(id, now);
  Target& target = targets[entry.prefill];
  target.backlog.end_unseen(
      std::clamp(entry.unseen_until - clock_seconds(now), 0.0, entry.unseen_seconds));
  const PrefillWork work = work_of(entry.prompt_tokens, reported_hit.value_or(entry.predicted_hit));
  learn(target.placement.worker, target.backlog.complete(id, work, clock_seconds(now)));
  end(id, Booking::Phase::prefill);
}

void Ledger::report_hit(RequestId id, TimePoint now, std::size_t reported_hit) {
  Entry& entry = entries_.at(id);
  if (std::exchange(entry.hit_reported, true)) return;
  caches.compare_hits(entry.prefill, entry.predicted_hit, reported_hit);
  caches.expect_events(entry.prefill, entry.prompt_tokens, reported_hit, now);
}

void Ledger::end(RequestId id, Booking::Phase phase) {
  Entry& entry = entries_.at(id);
  if (phase == Booking::Phase::prefill) {
    Target& target = targets[entry.prefill];
    entry.prefilling = false;
    target.load.requests -= entry.prefill != entry.decode ? 1 : 0;
    target.load.prefill_tokens -= entry.booked_tokens;
    target.backlog.abandon(id);
    if (!entry.computed) caches.note_dropped(id);
    if (target.backlog.size() == 0) idled_.push_back(entry.prefill);
  } else {
    Load& load = targets[entry.decode].load;
    entry.decoding = false;
    --load.requests;
    load.decode_tokens -= entry.prompt_tokens;
  }
  if (entry.prefilling || entry.decoding) return;
  if (entry.computed && !entry.hit_reported)
    caches.expect_events(entry.prefill, entry.prompt_tokens, entry.predicted_hit, *entry.computed);
  entries_.erase(id);
}

void Ledger::learn(WorkerId id, const Backlog::Lesson& lesson) {
  Slowness& slowness = workers_[id].slowness;
  if (const auto& pair = lesson.pair) {
    tail.learn(model.seconds(pair->first), model.total_seconds(pair->second),
               pair->seconds / slowness.factor());
  } else if (lesson.has_queued) {
    tail.doubt();
  }
  if (!lesson.sample) return;
  const auto& [work, taken] = *lesson.sample;
  const double seconds =
      model.is_settled() ? slowness.plausible(model.total_seconds(work), taken) : taken;
  // Without its worker's factor, or sending long prompts to fast workers would make them look
  // cheap.
  model.learn(work, seconds / slowness.factor());
  slowness.learn(model.total_seconds(work), seconds);
  set_slowness(id);

  const WorkerId other = next_to_fade_++ % workers_.size();
  workers_[other].slowness.fade();
  set_slowness(other);
}

void Ledger::set_slowness(WorkerId worker) {
  for (const TargetId id : targets_of(worker))
    targets[id].slowness = workers_[worker].slowness.noticeable_factor() /
                           static_cast<double>(targets[id].parallelism);
}

}  // namespace baton::routing
