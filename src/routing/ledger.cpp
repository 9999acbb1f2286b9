#include "ledger.h"

namespace baton::routing {
namespace {

// For a worker that does not tell its own.
constexpr std::size_t kUnknownCapacityTokens = std::size_t{1} << 21;
constexpr std::size_t kUnknownMaxRunning = 512;

}  // namespace

PrefillWork Ledger::Entry::work(std::size_t hit) const {
  hit = std::min(hit, prompt->tokens());
  PrefillWork work =
      PrefillWork::of(static_cast<double>(prompt->tokens()), static_cast<double>(hit));
  if (path.prefill != path.decode)
    work.moved = static_cast<double>(prompt->tokens() - path.decode_hit);
  if (fetch) work.fetched = static_cast<double>(hit - std::min(hit, own_hit()));
  return work;
}

Booking::~Booking() {
  if (ledger_) ledger_->end(request_, phase_);
}

void Booking::complete(TimePoint now, std::optional<std::size_t> reported_hit) {
  if (ledger_) std::exchange(ledger_, nullptr)->complete_prefill(request_, now, reported_hit);
}

void Booking::report_hit(TimePoint now, std::size_t reported_hit) {
  if (ledger_) ledger_->report_hit(request_, now, reported_hit);
}

void Booking::report_reply(TimePoint now, std::span<const TokenId> output) {
  if (ledger_) ledger_->report_reply(request_, now, output);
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
  worker.fetches = worker.serving_alone = {};
  worker.warmed_up = false;
  const std::pair kind(spec.layout, spec.deterministic);
  const auto group =
      static_cast<std::size_t>(std::ranges::find(fetch_groups_, kind) - fetch_groups_.begin());
  if (group == fetch_groups_.size()) fetch_groups_.push_back(kind);
  // A fetch must name the rank that lends.
  const bool shares = spec.shares_prefixes && worker.active == spec.ranks;
  const std::size_t ranks_each = spec.ranks / worker.active;
  for (std::size_t rank = 0; rank < worker.active; ++rank) {
    if (rank == worker.targets.size()) {
      worker.targets.push_back(targets.size());
      targets.emplace_back();
    }
    Target& target = targets[worker.targets[rank]];
    target.placement = {id, worker.active > 1 ? std::optional(rank) : std::nullopt};
    target.role = spec.role;
    target.deterministic = spec.deterministic;
    target.has_cache = spec.block_size.has_value();
    target.takes_handoffs = spec.takes_handoffs;
    target.fetch_group = shares ? std::optional(group) : std::nullopt;
    target.ranks = ranks_each;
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
  worker.decode_targets = spec.role == Role::prefill ? 0 : worker.active;
  decode_targets += worker.decode_targets;
}

void Ledger::set_down(WorkerId worker) {
  prefill_targets -= std::exchange(workers_[worker].prefill_targets, 0);
  decode_targets -= std::exchange(workers_[worker].decode_targets, 0);
  for (const TargetId target : targets_of(worker)) {
    caches.reset(target, nullptr);
    traffic.forget(target);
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

void Ledger::apply(WorkerId worker, std::size_t rank, CacheFollower& follower) {
  const TargetId target = target_of(worker, rank);
  caches.apply(target, rank, follower);
  if (caches.ranks_seen(target) <= targets[target].parallelism) return;
  targets[target].parallelism = caches.ranks_seen(target);
  set_slowness(worker);
}

Decision Ledger::book(RequestId id, const Request& request, const Path& path, Route route,
                      TimePoint now) {
  Entry& entry = entries_
                     .emplace(id, Entry{path, request.prompt, route.predicted_hit, route.fetch,
                                        request.failed_other_way, caches.mark_events(path.prefill),
                                        caches.mark_events(path.decode)})
                     .first->second;
  const std::size_t tokens = request.prompt->tokens();
  const bool hands_off = path.prefill != path.decode;
  Target& first = targets[path.prefill];
  Target& last = targets[path.decode];
  const PrefillWork work = entry.work(route.predicted_hit);
  const double seconds = first.slowness * model.seconds(work);
  const double saved = model.seconds(entry.work(0)) - model.seconds(entry.work(entry.own_hit()));
  // Work on a decode rank does not make the prefill ranks busy.
  traffic.note({path.prefill, first.capacity_tokens, *request.prompt, entry.own_hit(),
                route.way == Way::decode ? 0 : seconds, saved},
               clock_seconds(now));
  if (hands_off)
    traffic.note_handoff({path.decode, last.capacity_tokens, *request.prompt, path.decode_hit},
                         clock_seconds(now));
  if (hands_off)
    traffic.note_return(
        route.explanation.best_overlap_tokens,
        first.fetch_group && first.fetch_group == last.fetch_group ? path.decode_hit : 0);
  pauses.add(seconds * static_cast<double>(first.replies));

  usual_new_tokens_ += (work.tokens - usual_new_tokens_) / 16;

  if (!hands_off && !request.shows_first_token) {
    first.backlog.add_unseen(seconds, clock_seconds(now));
    entry.unseen = {first.backlog.free_at(), seconds};
    begin_reply(entry);
  } else {
    // A prefill may not start until decode has room for it, and that wait says nothing of its
    // speed.
    const bool runs_alone = first.parallelism == 1 || first.backlog.size() == 0;
    const double transfer = first.slowness * model.transfer_seconds(work);
    // An engine's first request may wait for it to compile its kernels.
    const bool warm = std::exchange(workers_[first.placement.worker].warmed_up, true);
    first.backlog.add(id, {seconds + transfer, tail.share() * seconds + transfer},
                      warm && runs_alone && request.is_timed && last.has_room_for(tokens),
                      clock_seconds(now));
    entry.booked_tokens = tokens - route.predicted_hit;
  }
  caches.note_sent(id, path.prefill, request, now);

  // With no hand-off the request is counted once, for as long as it decodes.
  if (hands_off) {
    caches.note_coming(path.decode, request, now);
    ++first.load.requests;
    ++first.routed;
  }
  first.load.prefill_tokens += entry.booked_tokens;
  ++last.load.requests;
  ++last.routed;
  last.load.decode_tokens += tokens;
  return {std::move(route), Booking(shared_from_this(), id, Booking::Phase::prefill),
          Booking(shared_from_this(), id, Booking::Phase::decode)};
}

void Ledger::complete_prefill(RequestId id, TimePoint now,
                              std::optional<std::size_t> reported_hit) {
  if (reported_hit) report_hit(id, now, *reported_hit);
  Entry& entry = entries_.at(id);
  entry.computed = now;
  caches.note_computed(id, now);
  Target& target = targets[entry.path.prefill];
  target.backlog.end_unseen(entry.unseen.left(clock_seconds(now)));
  const PrefillWork work = entry.work(reported_hit.value_or(entry.predicted_hit));
  learn(target.placement.worker, target.backlog.complete(id, work, clock_seconds(now)));

  target.prefill_seconds += target.slowness * model.seconds(work);
  if (entry.decoding) {
    Target& decoder = targets[entry.path.decode];
    decoder.running_tokens += entry.prompt->tokens();
    entry.reply_start = {running_tokens_on(entry.path.decode), decoder.prefill_seconds};
  }

  note_way_worked(entry, clock_seconds(now));
  begin_reply(entry);
  // The reply begins behind the prefills that its rank has been sent.
  if (entry.is_reply) pauses.add(targets[entry.path.decode].backlog.wait(clock_seconds(now)));
  end(id, Booking::Phase::prefill);
}

// Only a retry that works shows that the other way was at fault, and not the request.
void Ledger::note_way_worked(const Entry& entry, double now) {
  const Target& target = targets[entry.path.prefill];
  if (target.role == Role::decode) workers_[target.placement.worker].serving_alone.note(1, now);
  if (!entry.failed_other_way) return;
  Worker& failed = workers_[*entry.failed_other_way];
  (failed.prefill_targets > 0 ? failed.fetches : failed.serving_alone).note(0, now);
}

// A deterministic rank caches nothing that it gets from one that is not.
bool Ledger::keeps_prompt(const Path& path) const {
  return targets[path.prefill].deterministic || !targets[path.decode].deterministic;
}

void Ledger::begin_reply(Entry& entry) {
  Target& target = targets[entry.path.decode];
  if (target.role != Role::decode || !entry.decoding || std::exchange(entry.is_reply, true)) return;
  ++target.replies;
  ++replies_;
}

void Ledger::report_hit(RequestId id, TimePoint now, std::size_t reported_hit) {
  Entry& entry = entries_.at(id);
  if (std::exchange(entry.hit_reported, true)) return;
  const TargetId target = entry.path.prefill;
  caches.compare_hits(target, entry.own_hit(), reported_hit);
  caches.expect_events(entry.prefill_events, entry.prompt->tokens(), reported_hit, now);
  if (!entry.fetch || entry.fetch->tokens == 0) return;
  const double share =
      std::min(1.0, entry.work(reported_hit).fetched / static_cast<double>(entry.fetch->tokens));
  for (const WorkerId end : {targets[target].placement.worker, entry.fetch->source.worker})
    workers_[end].fetches.note(share, clock_seconds(now));
  // Its time may hold a wait for a source that never answered.
  if (share == 0) targets[target].backlog.mark_untimed(id);
}

void Ledger::report_reply(RequestId id, TimePoint now, std::span<const TokenId> output) {
  const Entry& entry = entries_.at(id);
  if (!entry.computed) return;
  const auto& [prefill, decode, decode_hit] = entry.path;
  if (entry.is_reply) pauses.note_reply(to_seconds(now - *entry.computed), output.size());
  learn_decoding(entry, now, output.size());
  if (!keeps_prompt(entry.path)) return;
  if (prefill != decode)
    caches.expect_events(entry.decode_events, entry.prompt->tokens(), decode_hit, now);
  // The last token is never computed.
  if (!output.empty()) output = output.first(output.size() - 1);
  if (caches.is_modelled(decode)) caches.note_held(decode, entry.prompt->followed_by(output));
}

double Ledger::running_tokens_on(TargetId id) const {
  const Target& target = targets[id];
  return static_cast<double>(target.running_tokens + target.others_load.decode_tokens) /
         static_cast<double>(target.ranks);
}

void Ledger::learn_decoding(const Entry& entry, TimePoint now, std::size_t output_tokens) {
  // With no first token to go by, the reply's time is not known.
  if (!entry.reply_start || entry.unseen.seconds > 0 || output_tokens < 2) return;
  const double paused =
      targets[entry.path.decode].prefill_seconds - entry.reply_start->prefill_seconds;
  const double seconds = to_seconds(now - *entry.computed);
  // The pauses are only estimated, so they must not be most of the time.
  if (paused > seconds / 2) return;
  decode_model.learn((entry.reply_start->running_tokens + running_tokens_on(entry.path.decode)) / 2,
                     seconds - paused, output_tokens - 1);
}

void Ledger::end(RequestId id, Booking::Phase phase) {
  Entry& entry = entries_.at(id);
  const auto& [prefill, decode, decode_hit] = entry.path;
  if (phase == Booking::Phase::prefill) {
    Target& target = targets[prefill];
    entry.prefilling = false;
    target.load.requests -= prefill != decode ? 1 : 0;
    target.load.prefill_tokens -= entry.booked_tokens;
    target.backlog.abandon(id);
    if (!entry.computed) {
      dropped_unseen_.emplace_back(prefill, entry.unseen);
      caches.note_dropped(id);
    }
    if (target.backlog.size() == 0) idled_.push_back(prefill);
  } else {
    Target& target = targets[decode];
    entry.decoding = false;
    --target.load.requests;
    target.load.decode_tokens -= entry.prompt->tokens();
    if (entry.reply_start) target.running_tokens -= entry.prompt->tokens();
    if (std::exchange(entry.is_reply, false)) {
      --target.replies;
      --replies_;
    }
  }
  if (entry.prefilling || entry.decoding) return;
  if (entry.computed && !entry.hit_reported)
    caches.expect_events(entry.prefill_events, entry.prompt->tokens(), entry.predicted_hit,
                         *entry.computed);
  entries_.erase(id);
}

void Ledger::note_time(TimePoint now) {
  pauses.note_running(replies_, clock_seconds(now));
  for (const auto& [target, unseen] : std::exchange(dropped_unseen_, {}))
    targets[target].backlog.end_unseen(unseen.left(clock_seconds(now)));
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
