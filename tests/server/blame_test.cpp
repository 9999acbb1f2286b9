// Who is blamed when workers die or fail: the router, Recovery, the Quarantine, Blame and Health
// together, in virtual time. A seed sets when requests come and in which order they take their
// steps.

#include "blame.h"

#include <list>
#include <random>

#include <gtest/gtest.h>

#include "baton/routing/router.h"

#include "../src/fleet/health.h"
#include "quarantine.h"

namespace baton::server {
namespace {

using namespace std::chrono_literals;

struct Body {
  std::uint64_t fingerprint = 0;
  std::size_t choices = 1;
  std::size_t tokens = 40;
  std::optional<std::size_t> kills_after;  // that many tokens of an attempt
};

class FaultyFleet {
 public:
  struct Worker {
    Role role;
    bool is_alive = true;
    bool has_wrong_secret = false;
    bool was_taken_out = false;
    std::shared_ptr<fleet::Vitals> vitals = std::make_shared<fleet::Vitals>();
    fleet::Health health{30s};
  };

  struct Request {
    Body body;
    std::size_t unfinished = body.choices;
    bool has_shown_output = false;
    bool has_failed = false;
  };

  FaultyFleet(unsigned seed, const std::vector<Role>& roles)
      : random_(seed), router_({.hold = false}, roles.size()) {
    for (const Role role : roles) workers.push_back({role});
    for (std::size_t id = 0; id < roles.size(); ++id) restart(id);
  }

  void send(const Body& body) {
    Request& request = requests.emplace_back(body);
    request.has_failed = quarantine.holds(body.fingerprint, now);
    for (std::size_t index = 0; index < body.choices; ++index)
      choices_.emplace_back(request, index);
  }

  void kill(std::size_t worker) {
    deaths += std::exchange(workers[worker].is_alive, false) ? 1 : 0;
    router_.set_down(worker);
  }

  void restart(std::size_t worker) {
    workers[worker].is_alive = true;
    workers[worker].vitals->forgive(now);
    router_.set_up(
        worker, {.role = workers[worker].role, .max_prompt_tokens = 999, .context_tokens = 9999});
  }

  // A step is 10 ms.
  void run(std::size_t steps) {
    for (; steps > 0; --steps) {
      std::vector<Choice*> order;
      for (Choice& choice : choices_) order.push_back(&choice);
      std::ranges::shuffle(order, random_);
      now += 10ms;
      for (Choice* choice : order) {
        now += 1ns;
        step(*choice);
      }
      choices_.remove_if([](const Choice& choice) { return choice.has_ended; });
      probe();
    }
  }

  void run_for_a_while() { run(random_() % 30); }
  void finish() {
    while (!choices_.empty()) run(1);
  }

  std::size_t failed_innocents() const {
    return std::ranges::count_if(requests, [&](const Request& request) {
      return !request.body.kills_after &&
             (request.has_failed || quarantine.holds(request.body.fingerprint, now));
    });
  }

  std::size_t taken_out() const {
    return std::ranges::count(workers, true, &Worker::was_taken_out);
  }

  std::vector<Worker> workers;
  std::list<Request> requests;
  Quarantine quarantine;
  TimePoint now = TimePoint() + 24h;
  std::size_t deaths = 0;
  std::size_t retries = 0;

 private:
  struct Choice {
    Choice(Request& whole, std::size_t number) : request(whole), index(number) {}

    Request& request;
    std::size_t index;
    std::size_t tokens = 0;
    bool has_ended = false;
    Recovery recovery{3};
    Blame blame{request.body.fingerprint};
    routing::WorkerSet allowed;
    // Of the present attempt.
    std::optional<Quarantine::Attempt> standing;
    std::optional<routing::Decision> decision;
    TimePoint last_heard;
    std::size_t tokens_seen = 0;
  };

  void step(Choice& choice) {
    choice.has_ended = choice.request.has_failed;
    if (choice.has_ended || (choice.index > 0 && !choice.request.has_shown_output)) return;
    if (!choice.decision) return start(choice);

    const routing::Route& route = choice.decision->route;
    const std::size_t last = route.decode.value_or(route.prefill).worker;
    if (choice.request.body.kills_after == choice.tokens_seen) kill(last);
    if (!workers[last].is_alive) return recover(choice, ErrorKind::unreachable);
    const bool secrets_differ =
        workers[route.prefill.worker].has_wrong_secret != workers[last].has_wrong_secret;
    if (secrets_differ) return recover(choice, ErrorKind::upstream);
    give_token(choice, route.prefill.worker, last);
  }

  void start(Choice& choice) {
    if (!choice.standing) choice.standing.emplace(quarantine, choice.request.body.fingerprint, now);
    const auto ask_again = choice.standing->ask_to_start(now);
    if (ask_again && *ask_again) return;
    choice.request.has_failed = !ask_again;
    if (!ask_again) return;
    router_.submit(
        ++last_id_,
        {.prompt = std::make_shared<routing::PromptBlocks>(100), .allowed = choice.allowed}, now);
    Result<routing::Decision> decision = std::move(router_.advance(now).at(0).decision);
    choice.request.has_failed = !decision;
    if (!decision) return;
    const routing::Route& route = choice.decision.emplace(std::move(*decision)).route;
    choice.blame.note_route(*workers[route.prefill.worker].vitals,
                            route.decode ? workers[route.decode->worker].vitals.get() : nullptr);
    choice.standing->note_sent(choice.last_heard = now);
    choice.tokens_seen = 0;
  }

  void give_token(Choice& choice, std::size_t first, std::size_t last) {
    if (choice.tokens_seen == 0) {
      choice.decision->prefill_booking.complete(now, 0);
      workers[first].vitals->note_handoff(now);
      workers[last].vitals->note_handoff(now);
    }
    workers[last].vitals->note_output(choice.last_heard = now);
    choice.standing->note_output(++choice.tokens_seen);
    choice.request.has_shown_output = true;
    choice.has_ended = ++choice.tokens == choice.request.body.tokens;
    if (!choice.has_ended) return;
    choice.standing->note_output(SIZE_MAX);
    choice.blame.note_success();
    if (--choice.request.unfinished == 0) quarantine.clear(choice.request.body.fingerprint);
  }

  void recover(Choice& choice, ErrorKind kind) {
    const routing::Route route = choice.decision->route;
    choice.decision.reset();
    Setback setback{.kind = kind,
                    .first_worker = route.prefill.worker,
                    .on_decode = route.decode.has_value(),
                    .had_arrived = true,
                    .tokens_seen = choice.tokens_seen,
                    .tokens_gained = choice.tokens_seen};
    Evidence evidence{.first = {workers[route.prefill.worker].vitals, choice.last_heard},
                      .when = now,
                      .output_begun = choice.tokens_seen > 0};
    if (route.decode) {
      setback.decode_worker = route.decode->worker;
      evidence.decode = {workers[route.decode->worker].vitals, choice.last_heard};
    }
    setback = choice.blame.note_failure(setback, evidence);
    const bool is_convicted = choice.standing->note_setback(setback, now);
    choice.standing.reset();
    const auto others = !is_convicted && choice.recovery.may_try_again(setback)
                            ? choice.recovery.other_workers(router_.specs(), {})
                            : std::nullopt;
    choice.request.has_failed = choice.request.has_failed || !others;
    choice.allowed = others.value_or(routing::WorkerSet());
    ++retries;
  }

  void probe() {
    for (std::size_t id = 0; id < workers.size(); ++id) {
      Worker& worker = workers[id];
      if (!worker.is_alive || worker.was_taken_out) continue;
      const fleet::Health::Probe result{.failed_requests = worker.vitals->failures(),
                                        .failed_handoffs = worker.vitals->failed_handoffs()};
      worker.was_taken_out = worker.health.judge(result, now).has_value();
      if (worker.was_taken_out) router_.set_down(id);
    }
  }

  std::mt19937 random_;
  routing::Router router_;
  routing::RequestId last_id_ = 0;
  std::list<Choice> choices_;
};

class Seeded : public testing::TestWithParam<unsigned> {
 protected:
  static FaultyFleet both_workers(std::size_t count) {
    return {GetParam(), std::vector(count, Role::both)};
  }
};

TEST_P(Seeded, ACommonBodyThatIsCaughtInTwoRestartsIsClearedByItsSuccesses) {
  FaultyFleet fleet = both_workers(2);
  for (std::size_t restart = 0; restart < 6; ++restart) {
    for (int ping = 0; ping < 20; ++ping) fleet.send({.fingerprint = 1});
    fleet.run_for_a_while();
    fleet.kill(restart % 2);
    fleet.finish();
    fleet.restart(restart % 2);
  }
  EXPECT_EQ(fleet.failed_innocents(), 0U);
  EXPECT_EQ(fleet.taken_out(), 0U);
}

TEST_P(Seeded, TheDeathOfAHostWithTwoWorkersIsOneEvent) {
  FaultyFleet fleet = both_workers(3);
  for (std::uint64_t id = 0; id < 20; ++id) fleet.send({.fingerprint = id, .choices = 4});
  fleet.run_for_a_while();
  fleet.kill(0);
  fleet.run(GetParam() % 20);
  fleet.kill(1);
  fleet.finish();
  EXPECT_EQ(fleet.failed_innocents(), 0U);
  EXPECT_EQ(fleet.taken_out(), 0U);
}

void send_crowd_around(const Body& culprit, FaultyFleet& fleet) {
  for (std::uint64_t id = 1; id <= 120; ++id) {
    fleet.send({.fingerprint = id, .tokens = 100});
    if (id % 30 == 0) fleet.run_for_a_while();
    if (id == 90) fleet.send(culprit);
  }
  fleet.finish();
}

TEST_P(Seeded, AmongManyOnlyTheRequestThatKillsIsRefusedAndItKillsTwice) {
  for (const Body culprit :
       {Body{.kills_after = 0}, Body{.choices = 16, .kills_after = 0}, Body{.kills_after = 3}}) {
    FaultyFleet fleet = both_workers(3);
    send_crowd_around(culprit, fleet);
    EXPECT_TRUE(fleet.quarantine.holds(culprit.fingerprint, fleet.now));
    fleet.send(culprit);
    fleet.finish();
    EXPECT_EQ(fleet.deaths, 2U);
    EXPECT_EQ(fleet.failed_innocents(), 0U);
    EXPECT_EQ(fleet.taken_out(), 0U);
    EXPECT_FALSE(fleet.quarantine.holds(culprit.fingerprint, fleet.now + Quarantine::kTerm));
  }
}

TEST_P(Seeded, ARequestThatKillsLateInItsReplyKillsThreeTimes) {
  FaultyFleet fleet = both_workers(4);
  const Body culprit{.tokens = 1000, .kills_after = 30};
  send_crowd_around(culprit, fleet);
  EXPECT_TRUE(fleet.quarantine.holds(culprit.fingerprint, fleet.now));
  EXPECT_EQ(fleet.deaths, 3U);
  EXPECT_EQ(fleet.failed_innocents(), 0U);
}

TEST_P(Seeded, OfFailingPairsTheWorkerThatTheyHaveInCommonLeaves) {
  for (std::size_t broken = 0; broken < 4; ++broken) {
    FaultyFleet fleet(GetParam(), {Role::prefill, Role::prefill, Role::decode, Role::decode});
    fleet.workers[broken].has_wrong_secret = true;
    for (std::uint64_t id = 0; id < 60; ++id) {
      fleet.send({.fingerprint = id, .tokens = 5});
      // One at a time, the same pairs come up again and again.
      GetParam() % 2 == 0 ? fleet.finish() : fleet.run_for_a_while();
    }
    fleet.finish();
    EXPECT_TRUE(fleet.workers[broken].was_taken_out) << broken;
    EXPECT_EQ(fleet.taken_out(), 1U) << broken;
    EXPECT_EQ(fleet.failed_innocents(), 0U) << broken;
    EXPECT_LT(fleet.retries, 15U) << broken;
  }
}

INSTANTIATE_TEST_SUITE_P(Blame, Seeded, testing::Range(0U, 12U));

}  // namespace
}  // namespace baton::server
