#include "simulation.h"

#include <numeric>

#include <gtest/gtest.h>

namespace baton::dispatch {
namespace {

using namespace std::chrono_literals;

std::vector<TokenId> count_up(std::size_t count) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

}  // namespace

Simulation::Simulation(unsigned seed, const std::vector<Role>& roles, std::string_view engine,
                       routing::Settings settings)
    : random_(seed), router_(settings, roles.size()) {
  for (const Role role : roles) {
    const fleet::WorkerConfig config{.engine = &engines::Adapter::named(engine), .role = role};
    workers.push_back({std::make_shared<fleet::Worker>(
        workers.size(), config, engines::WorkerFacts(), std::make_shared<fleet::Vitals>())});
    restart(workers.size() - 1);
  }
}

void Simulation::send(const Body& body) {
  Request& request = requests.emplace_back(body);
  request.has_failed = quarantine.holds(body.fingerprint, now);
  const auto work = std::make_shared<Work>(
      engines::Job{
          .sampling = {.max_tokens = body.tokens}, .prompt_tokens = 1, .ids = PromptIds({-1})},
      routing::Request{.prompt = std::make_shared<routing::PromptBlocks>(1),
                       .output_tokens = body.tokens});
  for (std::size_t index = 0; index < body.choices; ++index) {
    const Order order{.work = work,
                      .fingerprint = body.fingerprint,
                      .index = index,
                      .samples = body.choices,
                      .choices = body.choices};
    choices_.push_back(
        {request, std::make_unique<Recovery>(order, retry_settings_, quarantine, retry_budget_)});
  }
}

void Simulation::kill(std::size_t worker) {
  deaths += std::exchange(workers[worker].is_alive, false) ? 1 : 0;
  router_.set_down(worker);
}

void Simulation::restart(std::size_t worker) {
  workers[worker].is_alive = true;
  workers[worker].known->vitals->forgive(now);
  router_.set_up(worker, {.role = workers[worker].known->config.role,
                          .max_prompt_tokens = 9000,
                          .context_tokens = 9999});
}

void Simulation::run(std::size_t rounds) {
  for (; rounds > 0; --rounds) {
    std::vector<std::function<void()>> steps;
    for (Choice& choice : choices_) steps.emplace_back([&] { step(choice); });
    for (Attempt& attempt : attempts_) {
      for (std::size_t leg = 0; leg < attempt.legs.size(); ++leg)
        steps.emplace_back([&, leg] { step(attempt, leg); });
    }
    std::ranges::shuffle(steps, random_);
    now += 10ms;
    for (const auto& each : steps) {
      now += 1ns;
      each();
      for (auto& [id, decision] : router_.advance(now))
        begin_attempt(*std::ranges::find(choices_, id, &Choice::routing), std::move(decision));
    }
    choices_.remove_if([](const Choice& choice) { return choice.has_ended; });
    attempts_.remove_if([](const Attempt& attempt) {
      return attempt.choice == nullptr && std::ranges::none_of(attempt.legs, [](const Leg& leg) {
               return leg.state == Leg::State::open || leg.state == Leg::State::closing;
             });
    });
    probe();
  }
}

void Simulation::finish() {
  for (int round = 0; round < 5000 && !(choices_.empty() && attempts_.empty()); ++round) run(1);
  EXPECT_TRUE(choices_.empty()) << "a client has got no ending";
  EXPECT_EQ(router_.waiting(), 0U);
  for (std::size_t id = 0; id < workers.size(); ++id) {
    EXPECT_TRUE(workers[id].pinned_caches.empty() || !workers[id].is_alive)
        << "a cache stays pinned";
    const routing::Load load = router_.status(id)[0].load;
    EXPECT_EQ(load.requests + load.prefill_tokens + load.decode_tokens, 0U) << "load stays booked";
  }
}

std::size_t Simulation::failed_innocents() const {
  return std::ranges::count_if(requests, [&](const Request& request) {
    return !request.body.kills_after && !request.may_fail &&
           (request.has_failed || quarantine.holds(request.body.fingerprint, now));
  });
}

void Simulation::step(Choice& choice) {
  if (choice.has_ended) return;
  if (choice.request.has_failed) {
    if (choice.routing) router_.cancel(*choice.routing);
    if (choice.attempt != nullptr) leave_attempt(choice);
    return end(choice, false);
  }
  if (choice.attempt != nullptr) return take_progress(choice);
  if (choice.routing || (choice.recovery->order().index > 0 && !choice.request.has_shown_output))
    return;
  const auto ask_again = choice.recovery->ask_to_start(now);
  if (!ask_again) return recover(choice, ask_again.error());
  if (!*ask_again)
    router_.submit(choice.routing.emplace(++last_id_), choice.recovery->routing_request(), now);
}

void Simulation::begin_attempt(Choice& choice, Result<routing::Decision> decision) {
  choice.routing.reset();
  if (!decision && choice.recovery->on_refusal()) return;
  if (!decision) return recover(choice, decision.error());
  const routing::Route& route = decision->route;
  std::vector<fleet::Target> targets{{workers[route.prefill.worker].known}};
  if (route.decode) targets.push_back({workers[route.decode->worker].known});
  const Plan plan = choice.recovery->on_route(targets, now).value();
  const Order& order = choice.recovery->order();
  choice.attempt = &attempts_.emplace_back(
      &choice, choice.request, order.work, plan, Handoff(plan, order, route.output_room, 10min),
      std::move(decision->prefill_booking), std::move(decision->decode_booking));
  perform(*choice.attempt, choice.attempt->handoff.on_start(now));
}

void Simulation::take_progress(Choice& choice) {
  Attempt& attempt = *choice.attempt;
  if (!attempt.handoff.has_progress()) return;
  Progress progress = attempt.handoff.take_progress();
  choice.recovery->on_progress(progress);
  if (!progress.output.empty()) {
    EXPECT_FALSE(attempt.prefill_load) << "a prompt that is computed still counts as load";
    std::ranges::copy(progress.output.tokens, std::back_inserter(choice.received));
    attempt.has_delivered = choice.request.has_shown_output = true;
  }
  if (attempt.has_bad_cache && attempt.has_delivered) {
    choice.has_bad_tokens = true;
    choice.request.may_fail = choice.request.may_fail || choice.request.body.streams;
  }
  if (!progress.finish && !progress.error) return;
  leave_attempt(choice);
  if (progress.error) {
    choice.recovery->on_worker_failure(std::move(progress.failure));
    return recover(choice, *progress.error);
  }
  choice.recovery->on_success();
  end(choice, true);
}

void Simulation::leave_attempt(Choice& choice) {
  Attempt& attempt = *std::exchange(choice.attempt, nullptr);
  attempt.choice = nullptr;
  perform(attempt, attempt.handoff.on_cancel(now));
}

void Simulation::recover(Choice& choice, Error error) {
  const bool can_restart = !choice.request.body.streams || choice.received.empty();
  const Verdict verdict =
      choice.recovery->on_failure(std::move(error), can_restart, router_.specs(), now);
  if (verdict == Verdict::resume) {
    choice.recovery->resume();
  } else if (verdict == Verdict::restart) {
    EXPECT_TRUE(can_restart) << "a stream that has begun starts over";
    choice.received.clear();
    choice.has_bad_tokens = false;
  } else {
    return end(choice, false);
  }
  ++retries;
}

void Simulation::end(Choice& choice, bool has_succeeded) {
  Request& request = choice.request;
  choice.has_ended = true;
  choice.recovery.reset();
  EXPECT_EQ(choice.received,
            count_up(has_succeeded ? request.body.tokens : choice.received.size()));
  EXPECT_FALSE(has_succeeded && choice.has_bad_tokens) << "a reply from a bad cache ends cleanly";
  request.has_failed = request.has_failed || !has_succeeded;
  if (has_succeeded && --request.unfinished == 0) quarantine.clear(request.body.fingerprint);
}

void Simulation::step(Attempt& attempt, std::size_t leg) {
  Leg& running = attempt.legs[leg];
  if (running.state == Leg::State::closing) {
    running.state = Leg::State::closed;
    const bool may_run_again = runs_ahead(attempt, leg) && running.tokens == 0;
    perform(attempt, attempt.handoff.on_closed(leg));
    EXPECT_TRUE(may_run_again ||
                !(leg + 1 == attempt.legs.size() ? attempt.decode_load : attempt.prefill_load))
        << "a leg that is over keeps its load";
  }
  if (running.state != Leg::State::open) return;
  EXPECT_TRUE(attempt.choice != nullptr || running.is_stopped) << "a leg runs for nobody";
  const auto fault = std::ranges::find(faults, leg_steps++, &Fault::step);
  if (fault != faults.end()) return strike(attempt, leg, fault->kind);
  const bool is_last = leg + 1 == attempt.legs.size();
  if (is_last && !running.is_stopped && attempt.request.body.kills_after == running.tokens)
    kill(attempt.plan[leg].target.worker->id);
  if (!worker_of(attempt, leg).is_alive) return fail_leg(attempt, leg, ErrorKind::unreachable);
  is_last ? step_decode(attempt, leg) : step_prefill(attempt, leg);
}

// Its report can come before decode's first token or after the last. When it is stopped, its ticket
// may be on the way already.
void Simulation::step_prefill(Attempt& attempt, std::size_t leg) {
  if (random_() % 2 == 0) {
    if (attempt.legs[leg].is_stopped) fail_leg(attempt, leg, ErrorKind::cancelled);
    return;
  }
  engines::Frame frame{.output = {.tokens = {99}}, .cached_tokens = 0, .last = true};
  Worker& worker = worker_of(attempt, leg);
  if (const engines::EngineTraits& engine = worker.known->config.engine->traits;
      engine.legs_run_in_turn) {
    const std::string name = std::to_string(++last_id_);
    frame.ticket = {.json = name, .release = engine.name == "vllm" ? name : ""};
    worker.pinned_caches.insert(name);
    if (engine.name == "vllm") {
      frame.ticket->contact = random_() % 4 == 0 ? "after a restart" : "usual";
      worker.known->vitals->note_contact(attempt.plan[leg].target.rank, frame.ticket->contact);
      attempt.legs[leg].ticket = frame.ticket;
    }
  }
  attempt.legs[leg].state = Leg::State::closing;
  perform(attempt, attempt.handoff.on_frame(leg, std::move(frame), now));
}

void Simulation::step_decode(Attempt& attempt, std::size_t leg) {
  Leg& running = attempt.legs[leg];
  const bool must_fetch =
      running.tokens == 0 && running.ticket && running.ticket->only_a_fetch_frees();
  if (running.is_stopped && !must_fetch) return fail_leg(attempt, leg, ErrorKind::cancelled);
  if (runs_ahead(attempt, leg)) {
    // At a stale contact, the connection is refused or nobody ever answers.
    const std::optional<engines::Ticket>& notice = attempt.legs[0].ticket;
    if (!notice || notice->contact != attempt.plan[leg].contact) {
      if (random_() % 8 == 0) fail_leg(attempt, leg, ErrorKind::upstream);
      return;
    }
    if (worker_of(attempt, 0).has_wrong_secret == worker_of(attempt, leg).has_wrong_secret)
      worker_of(attempt, 0).pinned_caches.erase(notice->json);
  }
  if (worker_of(attempt, 0).has_wrong_secret != worker_of(attempt, leg).has_wrong_secret)
    return fail_leg(attempt, leg, ErrorKind::upstream);
  if (running.ticket) worker_of(attempt, 0).pinned_caches.erase(running.ticket->json);

  // It goes on from its prompt, and tells its usage in a frame of its own.
  const Work& work = *attempt.work;
  const std::size_t limit = *work.job.sampling.max_tokens;
  engines::Frame frame{.last = running.tokens == limit};
  if (frame.last) {
    running.state = Leg::State::closing;
  } else {
    const TokenId first = work.job.ids.segments().back()->copy_ids().back() + 1;
    frame.output.tokens = {first + static_cast<TokenId>(running.tokens)};
    if (++running.tokens == limit) frame.finish = generation::FinishReason::length;
  }
  perform(attempt, attempt.handoff.on_frame(leg, std::move(frame), now));
}

void Simulation::strike(Attempt& attempt, std::size_t leg, ErrorKind kind) {
  Request& request = attempt.request;
  if (attempt.choice != nullptr && http_status(kind) < 500) request.may_fail = true;
  if (kind == ErrorKind::cancelled) {
    if (attempt.choice == nullptr) return;
    request.has_failed = true;
    return perform(attempt, attempt.handoff.on_cancel(now));
  }
  if (kind == ErrorKind::unreachable) kill(attempt.plan[leg].target.worker->id);
  // What a leg says once it has been told to stop is no news of its cache.
  const bool is_reported =
      kind != ErrorKind::unreachable && kind != ErrorKind::timeout && !attempt.legs[leg].is_stopped;
  if (is_reported && leg + 1 < attempt.legs.size()) attempt.has_bad_cache = true;
  fail_leg(attempt, leg, kind);
}

void Simulation::fail_leg(Attempt& attempt, std::size_t leg, ErrorKind kind) {
  // Nothing that the router could do frees such a cache, so the engine's lease does.
  const std::optional<engines::Ticket>& ticket = attempt.legs[leg].ticket;
  if (ticket && ticket->only_a_fetch_frees())
    worker_of(attempt, 0).pinned_caches.erase(ticket->json);
  attempt.legs[leg].state = Leg::State::closing;
  perform(attempt, attempt.handoff.on_error(leg, {{kind, "a fault"}}, now));
}

void Simulation::perform(Attempt& attempt, const Actions& actions) {
  for (const Action& each : actions) {
    if (const auto* start = std::get_if<action::StartLeg>(&each)) {
      EXPECT_EQ(attempt.legs[start->leg].state, runs_ahead(attempt, start->leg) && start->ticket
                                                    ? Leg::State::closed
                                                    : Leg::State::unstarted);
      attempt.legs[start->leg] = {Leg::State::open, start->ticket};
    } else if (const auto* stop = std::get_if<action::StopLeg>(&each)) {
      attempt.legs[stop->leg].is_stopped = true;
    } else if (const auto* wait = std::get_if<action::EndCacheWait>(&each)) {
      if (wait->unfetched)
        worker_of(attempt, wait->leg).pinned_caches.erase(wait->unfetched->release);
    } else if (const auto* release = std::get_if<action::ReleaseLoad>(&each)) {
      using enum action::ReleaseLoad::Kind;
      if (release->kind == computed_prefill)
        attempt.prefill_load.value().complete(now, release->cached_tokens);
      (release->kind == decode ? attempt.decode_load : attempt.prefill_load).reset();
    }
  }
}

void Simulation::probe() {
  for (std::size_t id = 0; id < workers.size(); ++id) {
    Worker& worker = workers[id];
    if (!worker.is_alive || worker.was_taken_out) continue;
    const fleet::Vitals& vitals = *worker.known->vitals;
    const fleet::Health::Probe result{.failed_requests = vitals.failures(),
                                      .failed_handoffs = vitals.failed_handoffs()};
    worker.was_taken_out = worker.health.judge(result, now).has_value();
    if (worker.was_taken_out) router_.set_down(id);
  }
}

}  // namespace baton::dispatch
