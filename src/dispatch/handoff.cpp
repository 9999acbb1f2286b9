#include "handoff.h"

#include "baton/base/invariant.h"
#include "baton/base/working_set.h"

namespace baton::dispatch {
namespace {

using generation::FinishReason;
using Load = action::ReleaseLoad::Kind;

// Output that a slow client has not taken. Past this the worker's stream is left unread.
constexpr std::size_t kMaxWaitingTokens = 16384;
constexpr std::size_t kMaxWaitingEvents = 256;

template <class List>
void move_to_end(List& from, List& to) {
  if (to.empty()) {
    to = std::move(from);
  } else {
    std::ranges::move(from, std::back_inserter(to));
  }
}

// The client is told the worker's role. Its address is for the log.
Error with_heading(Error error, Role role) {
  const std::string heading =
      fmt::format("the {} worker {}: ", role == Role::both ? "model's" : to_string(role),
                  http_status(error.kind) >= 500 ? "failed" : "refused the request");
  error.message.insert(0, heading);
  if (error.quotation_at != std::string::npos) error.quotation_at += heading.size();
  return error;
}

}  // namespace

Handoff::Handoff(const Plan& plan, const Order& order, std::size_t output_room, Duration patience)
    : request_(order.fingerprint),
      max_tokens_(order.work->job.sampling.max_tokens.value_or(output_room)),
      // We cannot count an engine's tokens in passthrough, but it sends few events that have none.
      max_events_(order.work->job.choices * (2 * max_tokens_ + 16)),
      // A request's choices share the bound, and each alternative counts as a token.
      max_waiting_tokens_(kMaxWaitingTokens / order.choices /
                          (1 + order.work->job.sampling.logprobs.value_or(0))) {
  if (order.work->routing.shows_first_token) patience_ = patience;
  for (const auto& [target, role, after, contact, place] : plan) {
    invariant(!after || *after < legs_.size(), "a leg waits only for an earlier one");
    if (role != Role::decode) prompt_leg_ = legs_.size();
    legs_.push_back({{target.worker->id, role, target.worker->vitals}, after, contact});
  }
}

Actions Handoff::on_start(TimePoint now) {
  start_after(std::nullopt, std::nullopt, now);
  // Its silence does not count against it before its turn.
  if (!legs_.back().contact.empty()) start(legs_.size() - 1, std::nullopt);
  return take_actions();
}

Actions Handoff::on_frame(std::size_t leg, engines::Frame frame, TimePoint now) {
  Leg& source = legs_[leg];
  WorkingSet::note(*this, source, legs_[0].kept_cache);
  WorkingSet::note_ends(output_);
  if (source.state == LegState::recalled) return {};
  invariant(source.state == LegState::running || source.state == LegState::failed,
            "only a leg that is open gives frames");
  source.last_heard = now;
  source.vitals->note_output(now);
  if (frame.last) source.state = LegState::finished;
  const bool gives_output = is_last(leg) || frame.ends_on_prefill;
  if (frame.last && !gives_output) on_cache_ready(leg, frame.ticket, now);
  if (phase_ == Phase::ended) return take_actions();

  if (frame.prompt) pending_.prompt = std::move(frame.prompt);
  if (frame.prompt_tokens) pending_.prompt_tokens = frame.prompt_tokens;
  if (leg == prompt_leg_ && !is_last(leg)) {
    if (frame.cached_tokens || frame.ticket) pending_.cached_tokens = frame.cached_tokens;
    prefill_has_told_hit_ = prefill_has_told_hit_ || frame.cached_tokens || frame.ticket;
    prompt_computed_ = prompt_computed_ || frame.last;
  }
  // Otherwise prefill's one token is dropped: decode sends that again.
  if (gives_output) add_output(frame, now);
  return take_actions();
}

void Handoff::start_after(std::optional<std::size_t> leg,
                          const std::optional<engines::Ticket>& ticket, TimePoint now) {
  for (std::size_t next = 0; next < legs_.size(); ++next) {
    Leg& follower = legs_[next];
    if (follower.after != leg) continue;
    follower.has_its_turn = true;
    follower.last_heard = now;
    if (follower.state == LegState::waiting) {
      start(next, ticket);
    } else if (follower.state == LegState::running && phase_ == Phase::running &&
               tokens_ + events_ == 0 && (!ticket || ticket->contact != follower.contact)) {
      // The worker has restarted, and whoever has its old address may never answer.
      recall(next);
    }
  }
}

void Handoff::start(std::size_t leg, const std::optional<engines::Ticket>& ticket) {
  const bool is_over = phase_ == Phase::ended;
  legs_[leg].state = LegState::running;
  actions_.emplace_back(action::StartLeg{.leg = leg, .ticket = ticket, .collect_only = is_over});
  if (is_over) actions_.emplace_back(action::StopLeg{leg});
}

// Before its turn, prefill's trouble may be the cause of any failure. After it, a failed load may
// still have come from a stale contact, or from a prefill that was preempted and began again.
bool Handoff::is_worth_its_turn(const Leg& leg, ErrorKind failure) const {
  return !leg.contact.empty() && phase_ == Phase::running && tokens_ + events_ == 0 &&
         (!leg.has_its_turn || failure == ErrorKind::upstream);
}

// One that runs ahead may answer from a cache that prefill has since computed anew, or from its
// own.
bool Handoff::knows_of(const Leg& leg, const engines::Ticket& ticket) {
  return leg.contact.empty() || (leg.contact == ticket.contact && !ticket.is_unannounced);
}

void Handoff::recall(std::size_t leg) {
  legs_[leg].state = LegState::recalled;
  legs_[leg].contact.clear();
  actions_.emplace_back(action::StopLeg{leg});
}

void Handoff::on_cache_ready(std::size_t leg, const std::optional<engines::Ticket>& ticket,
                             TimePoint now) {
  legs_[leg].kept_cache = ticket;
  // A ticket is used even if the request is over, where only decode can free prefill's cache.
  if (phase_ == Phase::ended && !(ticket && ticket->only_a_fetch_frees())) return;
  if (ticket && ticket->json.empty()) actions_.emplace_back(action::ReportMissingCache{leg});
  start_after(leg, ticket, now);
}

void Handoff::add_output(engines::Frame& frame, TimePoint now) {
  engines::Output& output = frame.output;
  if (tokens_ + events_ == 0 && !output.empty()) {
    prompt_computed_ = true;
    if (legs_.size() > 1 && !frame.ends_on_prefill) {
      for (const Leg& leg : legs_) leg.vitals->note_handoff(now);
    }
  }
  if (frame.cached_tokens && !prefill_has_told_hit_) pending_.cached_tokens = frame.cached_tokens;
  if (frame.usage) pending_.usage = frame.usage;
  if (frame.finish) finish_ = frame.finish;

  const std::size_t room = max_tokens_ - tokens_;
  const bool overruns = output.tokens.size() > room;
  if (overruns) {
    output.tokens.resize(room);
    output.logprobs.resize(std::min(output.logprobs.size(), room));
  }
  tokens_ += output.tokens.size();
  if (decode_is_booked_) output_.insert(output_.end(), output.tokens.begin(), output.tokens.end());
  events_ += output.relayed.size();
  if (events_ > max_events_)
    return end(
        fail(ErrorKind::upstream, "the worker has run past the limit of {} tokens", max_tokens_));

  engines::Output& waiting = pending_.output;
  move_to_end(output.tokens, waiting.tokens);
  move_to_end(output.logprobs, waiting.logprobs);
  move_to_end(output.relayed, waiting.relayed);
  // A worker that has finished by itself is waited for like any other.
  if (overruns && !std::exchange(finish_, FinishReason::length)) return end(*finish_);
  if (waiting.tokens.size() > max_waiting_tokens_ || waiting.relayed.size() > kMaxWaitingEvents)
    actions_.emplace_back(action::PauseOutput{});
}

Actions Handoff::on_error(std::size_t leg, LegError cause, TimePoint now) {
  Leg& source = legs_[leg];
  const ErrorKind kind = cause.error.kind;
  if (http_status(kind) >= 500) actions_.emplace_back(action::ProbeWorker{source.worker});
  // A worker can be given up for lost just after its leg has ended.
  if (source.state != LegState::running) return take_actions();
  if (is_worth_its_turn(source, kind)) {
    recall(leg);
    return take_actions();
  }
  source.state = LegState::failed;

  // Output proves that the cache arrived, so losing touch with prefill no longer matters. An error
  // that prefill itself reports still does.
  const bool lost_touch = kind == ErrorKind::unreachable || kind == ErrorKind::timeout;
  const bool has_done_its_part = is_last(leg) ? finish_.has_value() : tokens_ + events_ > 0;
  if (phase_ != Phase::ended && !(lost_touch && has_done_its_part))
    fail_leg(leg, std::move(cause), now);
  return take_actions();
}

void Handoff::fail_leg(std::size_t leg, LegError cause, TimePoint now) {
  // A worker that is lost after its last token has left nothing undone.
  if (is_last(leg) && tokens_ == max_tokens_) return end(FinishReason::length);
  // Decode may be working from a bad cache.
  if (!is_last(leg)) pending_.output = {};
  pending_.failure =
      std::make_unique<AttemptFailure>(AttemptFailure{.legs = {legs_.begin(), legs_.end()},
                                                      .reporter = leg,
                                                      .kind = cause.error.kind,
                                                      .when = now,
                                                      .had_arrived = cause.had_arrived,
                                                      .has_frozen = cause.has_frozen,
                                                      .prompt_computed = prompt_computed_,
                                                      .output_begun = tokens_ + events_ > 0});
  end(std::unexpected(with_heading(std::move(cause.error), legs_[leg].role)));
}

Actions Handoff::on_closed(std::size_t leg) {
  invariant(legs_[leg].state != LegState::running || phase_ == Phase::ended,
            "a leg closes only after its last frame or its failure");
  if (legs_[leg].state == LegState::recalled) {
    legs_[leg].state = LegState::waiting;
    if (legs_[leg].has_its_turn && phase_ != Phase::ended) start(leg, legs_[leg - 1].kept_cache);
    return take_actions();
  }
  legs_[leg].state = LegState::closed;
  if (!is_last(leg) && leg == prompt_leg_ && std::exchange(prefill_is_booked_, false))
    actions_.emplace_back(action::ReleaseLoad{Load::prefill, pending_.cached_tokens});
  return take_actions();
}

Actions Handoff::on_reports_overdue() {
  if (awaits_reports()) end(*finish_);
  return take_actions();
}

// Clients may give up sooner than we would, and a stuck worker must still be found.
Actions Handoff::on_cancel(TimePoint now) {
  if (phase_ == Phase::ended) return {};
  for (const Leg& leg : legs_) {
    if (patience_ && tokens_ + events_ == 0 && leg.state == LegState::running && leg.last_heard)
      leg.vitals->note_abandoned(request_, *leg.last_heard, now, *patience_);
  }
  return on_abort(client_has_left());
}

Actions Handoff::on_abort(Error error) {
  if (phase_ != Phase::ended) end(std::unexpected(std::move(error)));
  return take_actions();
}

void Handoff::end(Result<FinishReason> ending) {
  invariant(phase_ != Phase::ended, "an attempt ends once");
  phase_ = Phase::ended;
  if (ending) {
    pending_.finish = *ending;
  } else {
    pending_.error = std::move(ending.error());
    // The engine's last events would look like a clean finish.
    if (finish_) pending_.output.relayed.clear();
  }
  for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
    if (legs_[leg].state == LegState::running || legs_[leg].state == LegState::failed)
      actions_.emplace_back(action::StopLeg{leg});
  }
}

Actions Handoff::take_actions() {
  if (prompt_computed_ && std::exchange(prefill_is_booked_, false))
    actions_.emplace_back(action::ReleaseLoad{Load::computed_prefill, pending_.cached_tokens});
  // Before the client has the reply's end, so that its next turn finds that reply in the index.
  const LegState last = legs_.back().state;
  if ((last == LegState::finished || last == LegState::closed) &&
      std::exchange(decode_is_booked_, false))
    actions_.emplace_back(action::ReleaseLoad{
        Load::decode, pending_.cached_tokens,
        tokens_ + events_ > 0 ? std::optional(std::move(output_)) : std::nullopt});
  if (finish_ && phase_ != Phase::ended) {
    phase_ = Phase::awaiting_reports;
    if (std::ranges::count(legs_, LegState::running, &Leg::state) == 0) end(*finish_);
  }
  const bool has_answered = tokens_ + events_ > 0 || finish_;
  for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
    if (!legs_[leg].kept_cache || (!has_answered && phase_ != Phase::ended)) continue;
    auto ticket = std::exchange(legs_[leg].kept_cache, std::nullopt);
    const bool was_fetched = has_answered && knows_of(legs_.back(), *ticket);
    actions_.emplace_back(
        action::EndCacheWait{leg, was_fetched ? std::nullopt : std::move(ticket)});
  }
  return std::exchange(actions_, {});
}

Progress Handoff::take_progress() {
  invariant(has_progress(), "progress is taken only when there is some");
  return {std::exchange(pending_.output, {}),
          pending_.cached_tokens,
          pending_.usage,
          pending_.finish,
          pending_.error,
          std::move(pending_.failure),
          std::move(pending_.prompt),
          std::exchange(pending_.prompt_tokens, std::nullopt)};
}

}  // namespace baton::dispatch
