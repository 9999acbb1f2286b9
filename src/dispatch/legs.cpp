#include "legs.h"

#include "baton/base/log.h"
#include "baton/base/scope_exit.h"

namespace baton::dispatch {
namespace {

// The legs' reports follow the last token at once, on healthy workers.
constexpr auto kReportTimeout = std::chrono::seconds(1);

engines::AttemptFacts facts_of(const Plan& plan, const Order& order, std::size_t output_room) {
  engines::AttemptFacts facts{
      .output_room = output_room, .random = random_u64(), .sample = order.sample()};
  facts.prefill_contact = plan.back().contact;
  for (const auto& [target, role, after, contact, place] : plan) {
    if (role != Role::prefill) continue;
    facts.prefill_host = target.worker->config.address.host;
    facts.prefill = &target.worker->facts;
    facts.prefill_rank = target.rank;
    facts.prefill_gives_tickets = target.worker->vitals->gives_tickets();
  }
  return facts;
}

}  // namespace

Legs::Legs(Backend& backend, net::TaskGroup::Hold owner, Order order, Plan plan,
           fleet::Assignment assignment, Sink& sink, std::span<Observer* const> observers)
    : owner_(std::move(owner)),
      shared_(backend.shared),
      pools_(backend.resources.pools),
      timeouts_(backend.timeouts),
      order_(std::move(order)),
      plan_(std::move(plan)),
      assignment_(std::move(assignment)),
      facts_(facts_of(plan_, order_, assignment_.route.output_room)),
      sink_(&sink),
      observers_(observers.first(order_.legs_are_spans ? observers.size() : 0)),
      handoff_(plan_, order_, facts_.output_room, timeouts_.first_token) {}

net::Task<> Legs::relay_progress(const Relay& relay) {
  const ScopeExit done([this] { relay_ = nullptr; });
  // A lone choice's first output goes at once, so that a new request does not wait for old ones.
  bool must_take_turns = has_given_output_ || order_.choices > 1;
  while (!std::exchange(was_declined_, false)) {
    set_paused(false);
    if (!handoff_.has_progress()) {
      relay_ = has_given_output_ ? &relay : nullptr;
      if (!handoff_.awaits_reports()) {
        co_await changed_.wait();
      } else if (!co_await changed_.wait_for(kReportTimeout)) {
        tell(&Handoff::on_reports_overdue);
      }
      relay_ = nullptr;
    } else if (std::exchange(must_take_turns, false) && net::EventLoop::current().is_busy()) {
      set_paused(true);
      co_await net::EventLoop::Turn(order_.work->routing.tenant);
    } else {
      has_given_output_ = must_take_turns = true;
      working_set_.recall();
      was_declined_ = !relay(handoff_.take_progress());
      working_set_.remember();
    }
  }
  if (thrown_) std::rethrow_exception(thrown_);
}

// On a busy loop the output waits for its tenant's turn, in `relay_progress`.
void Legs::relay_on_read() {
  if (!may_relay_on_read() || !handoff_.has_progress()) return;
  if (!net::EventLoop::current().is_busy()) {
    try {
      WorkingSet::note(was_declined_, *relay_);
      if ((*relay_)(handoff_.take_progress())) return;
    } catch (...) {
      thrown_ = std::current_exception();
    }
    was_declined_ = true;
  }
  relay_ = nullptr;
  changed_.notify();
}

void Legs::cancel() {
  sink_ = nullptr;
  for (const Running& leg : running_) end_span(leg.span);
  observers_ = {};
  tell(&Handoff::on_cancel, Clock::now());
}

void Legs::set_paused(bool paused) {
  if (const auto& call = running_.back().call) call->set_paused(paused);
}

std::optional<TraceContext> Legs::start_span(std::size_t leg) {
  if (!order_.trace) return std::nullopt;
  TraceContext context = *order_.trace;
  if (!observers_.empty()) context.span = running_[leg].span = random_span_id();
  for (Observer* each : observers_) each->on_leg_start(order_, context.span, plan_[leg]);
  return context;
}

void Legs::end_span(std::uint64_t span, const Error* error) const {
  const WaitForMemory wait;
  for (Observer* each : observers_) each->on_leg_end(span, error);
}

void Legs::act(action::StartLeg& start) {
  const auto& [target, role, after, contact, place] = plan_[start.leg];
  if (running_[start.leg].call) {
    log::info("request {}: decode worker {} is called again, with prefill's ticket",
              order_.request_id, target.worker->config.url());
  }
  engines::Leg leg{.job = order_.work->job,
                   .attempt = facts_,
                   .worker = target.worker->facts,
                   .role = role,
                   .id = random_id(),
                   .rank = target.rank,
                   .source = target.source,
                   .ticket = std::move(start.ticket),
                   .signing_key = target.worker->config.keys.signing,
                   .collect_only = start.collect_only};
  running_[start.leg].call = std::make_shared<LegCall>(target.worker->config, std::move(leg),
                                                       timeouts_, start_span(start.leg));
  net::EventLoop::current().spawn(owner_, run_leg(shared_from_this(), start.leg));
}

// Only `relay_progress` ends the pause.
void Legs::act(const action::PauseOutput& /*pause*/) {
  set_paused(true);
  relay_ = nullptr;
}

void Legs::act(const action::StopLeg& stop) {
  plan_[stop.leg].place.reset();
  net::EventLoop::current().spawn(owner_, stop_leg(shared_from_this(), running_[stop.leg].call));
}

// The release does not hold this object, so that no load stays booked for a request that is over.
void Legs::act(const action::EndCacheWait& end) {
  running_[end.leg].kept_cache.reset();
  auto release =
      end.unfetched ? running_[end.leg].call->write_release(*end.unfetched) : std::nullopt;
  if (!release) return;
  ++shared_->cache_releases;
  net::EventLoop::current().spawn(
      owner_, send_release(plan_[end.leg].target.worker, std::move(*release), timeouts_.connect,
                           order_.request_id));
}

void Legs::act(action::ReleaseLoad& release) {
  using enum action::ReleaseLoad::Kind;
  if (release.kind == computed_prefill)
    return assignment_.prefill_load.complete_prefill(release.cached_tokens);
  if (release.kind == prefill) return assignment_.prefill_load.release(release.cached_tokens);
  assignment_.decode_load.release(release.cached_tokens, std::move(release.output));
}

void Legs::act(const action::ReportMissingCache& missing) {
  ++shared_->missing_handoffs;
  plan_[missing.leg].target.worker->vitals->note_missing_ticket();
  log::warning(
      "request {}: prefill worker {} handed over no cache, so decode computes the prompt again; "
      "does it have a KV connector?",
      order_.request_id, plan_[missing.leg].target.worker->config.url());
}

void Legs::on_ticket(std::size_t leg, const engines::Ticket& ticket) {
  const WaitForMemory wait;
  const fleet::Target& target = plan_[leg].target;
  facts_.prefill_cached_tokens = ticket.cached_tokens;
  target.worker->vitals->note_contact(target.rank, ticket.contact);
  running_[leg].kept_cache = std::make_unique<fleet::Vitals::Watch>(*target.worker->vitals, [] {});
  // It is now the turn of a leg that runs ahead.
  if (plan_.back().after == leg && std::exchange(plan_.back().place, nullptr))
    net::EventLoop::current().spawn(
        owner_, time_leg(shared_from_this(), plan_.size() - 1, running_.back().call));
}

net::Task<> Legs::run_leg(std::shared_ptr<Legs> self, std::size_t leg) {
  const std::shared_ptr<LegCall> own = self->running_[leg].call;
  LegCall& call = *own;
  const std::uint64_t span = self->running_[leg].span;
  try {
    const auto on_lost = [legs = std::weak_ptr(self), leg] {
      const auto alive = legs.lock();
      if (!alive) return;
      const WaitForMemory wait;
      const Error error{ErrorKind::timeout, "it has stopped answering"};
      alive->end_span(alive->running_[leg].span, &error);
      alive->tell(&Handoff::on_error, leg,
                  Handoff::LegError{error, alive->running_[leg].call->may_have_arrived(),
                                    /*has_frozen=*/true},
                  Clock::now());
    };
    const fleet::Vitals::Watch watch(*self->plan_[leg].target.worker->vitals, on_lost);
    const LegCall::Reader reader{.on_frame =
                                     [&legs = *self, leg](engines::Frame frame, TimePoint now) {
                                       if (frame.ticket && !frame.ends_on_prefill)
                                         legs.on_ticket(leg, *frame.ticket);
                                       legs.tell(&Handoff::on_frame, leg, std::move(frame), now);
                                     },
                                 .on_read = [&legs = *self] { legs.relay_on_read(); },
                                 .ack_trials = self->plan_[leg].target.worker->vitals->ack_trials,
                                 .on_bytes =
                                     [&](std::size_t count) {
                                       const bool gives_output = leg + 1 == self->plan_.size();
                                       if (gives_output && self->sink_ != nullptr)
                                         value_or_throw(self->sink_->expect_bytes(count));
                                     },
                                 .pools = self->pools_,
                                 .tenant = self->order_.work->routing.tenant};
    Result<> outcome = co_await call.run(reader);
    self->end_span(span, outcome ? nullptr : &outcome.error());
    if (!outcome) {
      self->tell(&Handoff::on_error, leg,
                 Handoff::LegError{std::move(outcome.error()), call.may_have_arrived()},
                 Clock::now());
    }
    co_await call.close();
  } catch (const std::exception& exception) {
    call.drop();
    self->tell(&Handoff::on_abort, error_of(exception));
  }
  self->tell(&Handoff::on_closed, leg);
}

net::Task<> Legs::time_leg(std::shared_ptr<Legs> self, std::size_t leg,
                           std::shared_ptr<LegCall> call) {
  try {
    if (!co_await call->is_overdue()) co_return;
    const Error error{ErrorKind::timeout, "timed out"};
    self->end_span(self->running_[leg].span, &error);
    self->tell(&Handoff::on_error, leg, Handoff::LegError{error, call->may_have_arrived()},
               Clock::now());
  } catch (const std::exception& exception) {
    log::exception("timing a leg", exception);
  }
}

// The call refers to `self`.
net::Task<> Legs::stop_leg([[maybe_unused]] std::shared_ptr<Legs> self,
                           std::shared_ptr<LegCall> call) {
  try {
    co_await call->stop();
  } catch (const std::exception& exception) {
    log::exception("stopping a leg", exception);
    call->hang_up();
  }
}

}  // namespace baton::dispatch
