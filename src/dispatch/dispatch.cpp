#include "baton/dispatch/dispatch.h"

#include "baton/base/log.h"
#include "baton/base/scope_exit.h"
#include "baton/base/working_set.h"

#include "legs.h"

namespace baton::dispatch {

Dispatch::Dispatch(Backend& backend, Order order, Sink& sink, std::span<Observer* const> observers)
    : backend_(backend),
      recovery_(std::move(order), backend.retries, backend.shared->quarantine,
                backend.retry_budget),
      sink_(sink),
      observers_(observers) {}

net::Task<Result<>> Dispatch::run() {
  const ScopeExit leave([this] {
    decode_slot_.leave();
    // Other choices of this request may be waiting for the slot. If not, it is kept until the body
    // has ended.
    if (order().choices > 1) slot_.leave();
  });
  tell_of_wait();
  const bool has_slots = !is_cancelled_ && co_await take_slots();
  if (is_cancelled_) co_return std::unexpected(client_has_left());
  if (!has_slots)
    co_return fail(ErrorKind::unavailable,
                   "the server is overloaded: the request waited too long for its turn");

  const Duration patience = backend_.timeouts.queue;
  Result<> outcome = co_await attempt(order().received + patience, /*is_retry=*/false);
  while (!outcome) {
    if (!co_await recover(std::move(outcome.error()))) co_return std::unexpected(recovery_.cause());
    tell_of_wait();
    outcome = co_await attempt(Clock::now() + patience, /*is_retry=*/true);
  }
  recovery_.on_success();
  co_return {};
}

// An attempt's whole life.
net::Task<Result<>> Dispatch::attempt(TimePoint deadline, bool is_retry) {
  Result<Routed> routed = co_await route(deadline);
  if (!routed) co_return std::unexpected(routed.error());
  net::TaskGroup::Hold owner = backend_.resources.legs.hold();
  if (!owner) co_return std::unexpected(shutting_down());
  for (Observer* each : observers_) each->on_route(order(), routed->assignment, is_retry);

  legs_ = std::make_shared<Legs>(backend_, std::move(owner), order(), std::move(routed->plan),
                                 std::move(routed->assignment), sink_, observers_);
  // After a stop string the workers are still at it.
  const ScopeExit wind_down([this] { std::exchange(legs_, nullptr)->cancel(); });
  legs_->start();
  Ending ending;
  // It says no at an ending, and when the sink must wait for its client.
  const Legs::Relay relay = [this, &ending](Progress progress) {
    return pass_on(progress, ending) && sink_.try_to_flush();
  };
  while (!ending.last) {
    co_await legs_->relay_progress(relay);
    if (ending.refusal) co_return std::unexpected(std::move(*ending.refusal));
    if (Result<> sent = co_await sink_.flush(); !sent) co_return sent;
  }
  if (!ending.last->error) co_return {};
  recovery_.on_worker_failure(std::move(ending.last->failure));
  co_return std::unexpected(*ending.last->error);
}

// Whether the attempt goes on. If not, `ending` says why.
bool Dispatch::pass_on(Progress& progress, Ending& ending) {
  WorkingSet::note(observers_);
  WorkingSet::note_bytes(std::as_bytes(observers_).data(), observers_.size_bytes());
  recovery_.on_progress(progress);
  for (Observer* each : observers_) each->on_progress(order(), progress);
  const Result<Sink::Flow> flow = sink_.take(progress);
  if (!flow) {
    ending.refusal = flow.error();
    return false;
  }
  const bool is_whole = *flow == Sink::Flow::done || progress.finish;
  if (!is_whole && !progress.error) return true;
  if (is_whole) progress.error.reset();
  ending.last = std::move(progress);
  return false;
}

void Dispatch::tell_of_wait() const {
  if (!order().legs_are_spans) return;
  for (Observer* each : observers_) each->on_wait(order());
}

net::Task<bool> Dispatch::take_slots() {
  const auto max_running = fleet_.roster()->max_running;
  backend_.shared->decode_slots.resize(
      FairLimit::of(max_running && backend_.holds_back ? *max_running : INT32_MAX));
  // Roughly the order of the router's own lines: by priority, and then short prompts first.
  const engines::Job& job = order().work->job;
  const TimePoint place =
      order().received -
      std::chrono::seconds(30) * std::clamp<std::int64_t>(job.priority, -100, 100) +
      std::chrono::milliseconds(5) * std::min<std::size_t>(job.prompt_tokens, 2000);
  const TimePoint deadline = order().received + backend_.timeouts.queue;
  co_return co_await decode_slot_.enter(deadline, place) && !is_cancelled_ &&
      co_await slot_.enter(deadline, place);
}

net::Task<Result<Dispatch::Routed>> Dispatch::route(TimePoint deadline) {
  while (!is_cancelled_) {
    const auto ask_again = recovery_.ask_to_start(Clock::now());
    if (!ask_again) co_return std::unexpected(ask_again.error());
    if (!*ask_again) break;
    co_await pause_.wait_until(**ask_again);
  }
  while (!is_cancelled_) {
    auto assignment = co_await wait_.route(recovery_.routing_request(), deadline);
    if (!assignment && recovery_.on_refusal()) continue;
    if (!assignment) co_return std::unexpected(assignment.error());
    // A request's many choices are routed together, and starting them all would hold up the loop.
    if (order().index > 0) co_await net::EventLoop::Turn(tenant_);
    if (is_cancelled_) break;
    if (auto plan = recovery_.on_route(assignment->targets, Clock::now()))
      co_return Routed{std::move(*assignment), std::move(*plan)};
  }
  co_return std::unexpected(client_has_left());
}

net::Task<bool> Dispatch::recover(Error error) {
  const auto roster = fleet_.roster();
  if (is_cancelled_) error = client_has_left();
  const std::size_t tokens = recovery_.output().size();
  const Verdict verdict =
      recovery_.on_failure(error, sink_.can_restart(), roster->specs, Clock::now());
  for (Observer* each : observers_) each->on_verdict(verdict);
  const std::string& id = order().request_id;
  if (verdict == Verdict::quarantined)
    log::warning("request {}: workers keep dying under it, so it is quarantined", id);
  if (verdict != Verdict::restart && verdict != Verdict::resume) co_return false;

  log::warning("request {} leaves {} after {} tokens: {}", id,
               roster->workers[recovery_.failed_worker()]->config.url(), tokens,
               loggable_message(error));
  if (verdict == Verdict::restart) {
    sink_.restart();
    co_return true;
  }
  net::FairPool& pool = backend_.resources.pools.pool_for(order().work->job.bytes());
  co_return co_await pool.run(tenant_, [&] {
    recovery_.resume();
    return true;
  });
}

void Dispatch::cancel() {
  is_cancelled_ = true;
  decode_slot_.give_up();
  slot_.give_up();
  pause_.notify();
  wait_.cancel();
  if (legs_) legs_->cancel();
}

}  // namespace baton::dispatch
