#include "recovery.h"

#include <random>

#include <gtest/gtest.h>

#include "baton/engines/handoff.h"
#include "baton/routing/router.h"

namespace baton::server {
namespace {

using namespace std::chrono_literals;

std::vector<routing::WorkerSpec> specs_of(std::initializer_list<Role> roles) {
  std::vector<routing::WorkerSpec> specs;
  for (const Role role : roles)
    specs.push_back(
        {.role = role, .ranks = 2, .max_prompt_tokens = 9000, .context_tokens = 9999, .up = true});
  return specs;
}

TEST(Recovery, ASecondHarmfulFailureEndsItUnlessTheReplyGotFarBetweenThem) {
  Setback error{.had_arrived = true, .tokens_gained = 64};
  Recovery recovery(3);
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(recovery.may_try_again(error));
  error.tokens_gained = 63;
  EXPECT_FALSE(recovery.may_try_again(error));
}

TEST(Recovery, TheSoundHalvesOfTwoFailedPairsAreTriedTogether) {
  Recovery recovery(3);
  recovery.may_try_again({.first_worker = 0, .decode_worker = 2, .on_decode = true});
  recovery.may_try_again({.first_worker = 1, .decode_worker = 3});
  EXPECT_EQ(recovery.other_workers(
                specs_of({Role::prefill, Role::prefill, Role::decode, Role::decode}), {}),
            (routing::WorkerSet{true, false, false, true}));
}

TEST(Recovery, TheWorkerThatDidNotReportIsKeptIfItIsTheOnlyOne) {
  Recovery recovery(3);
  recovery.may_try_again({.first_worker = 0, .decode_worker = 1, .on_decode = true});
  EXPECT_EQ(recovery.other_workers(specs_of({Role::prefill, Role::decode, Role::decode}), {}),
            (routing::WorkerSet{true, false, true}));
  EXPECT_FALSE(recovery.other_workers(specs_of({Role::prefill, Role::decode}), {}));
}

TEST(Recovery, APairThatFailsOthersTooIsTriedByHalves) {
  const auto specs =
      specs_of({Role::prefill, Role::prefill, Role::decode, Role::decode, Role::both});
  Recovery recovery(3);
  recovery.may_try_again({.first_worker = 0,
                          .decode_worker = 2,
                          .on_decode = true,
                          .had_arrived = true,
                          .pair_is_in_doubt = true});
  EXPECT_EQ(recovery.other_workers(specs, {}),
            (routing::WorkerSet{false, true, true, false, false}));
  EXPECT_TRUE(recovery.may_try_again(
      {.first_worker = 1, .decode_worker = 2, .on_decode = true, .had_arrived = true}));
}

// The router, the hand-off and recovery together, in virtual time. A seed orders the steps of
// several clients' legs. The n-th token of a reply is n.
class Simulation {
 public:
  struct Fault {
    std::size_t step = 0;
    Role leg = Role::decode;
    ErrorKind kind = ErrorKind::cancelled;  // that one is the client's leaving
  };

  struct Client {
    std::vector<TokenId> received;
    std::vector<Result<>> endings;
    bool may_fail = false;
    Recovery recovery{3};
    // Of the present attempt.
    std::optional<routing::Decision> decision;
    std::optional<engines::Handoff> handoff;
    TokenId next_token = 0;
    bool prefill_is_running = false;
  };

  static constexpr TokenId kReplyTokens = 4;

  Simulation(unsigned seed, bool legs_run_in_turn)
      : random_(seed), legs_run_in_turn_(legs_run_in_turn) {
    const auto specs = specs_of({Role::prefill, Role::prefill, Role::decode, Role::decode});
    for (std::size_t worker = 0; worker < specs.size(); ++worker)
      router_.set_up(worker, specs[worker]);
    for (std::size_t id = 0; id < clients.size(); ++id) submit(id, {});
  }

  // Returns the number of steps that it took.
  std::size_t run(std::optional<Fault> fault) {
    for (std::size_t step = 0; step < 1000; ++step) {
      now_ += 100ms;
      for (routing::Outcome& outcome : router_.advance(now_)) begin(std::move(outcome));
      std::vector<std::size_t> open;
      for (std::size_t id = 0; id < clients.size(); ++id) {
        if (clients.at(id).endings.empty()) open.push_back(id);
      }
      if (open.empty()) return step;
      const std::size_t id = open[random_() % open.size()];
      if (fault && fault->step == step) {
        strike(id, *fault);
      } else if (clients.at(id).handoff) {
        send_frame(clients.at(id));
      }
      for (const std::size_t each : open) settle(each);
    }
    throw std::runtime_error("a client has got no ending");
  }

  std::size_t booked() const {
    std::size_t sum = router_.waiting();
    for (std::size_t worker = 0; worker < router_.specs().size(); ++worker) {
      for (const routing::RankStatus& rank : router_.status(worker))
        sum += rank.load.requests + rank.load.prefill_tokens + rank.load.decode_tokens;
    }
    return sum;
  }

  std::array<Client, 6> clients;

 private:
  void submit(std::size_t id, routing::WorkerSet allowed) {
    router_.submit(id,
                   {.prompt = std::make_shared<routing::PromptBlocks>(8000),
                    .output_tokens = kReplyTokens,
                    .allowed = std::move(allowed)},
                   now_);
  }

  void begin(routing::Outcome outcome) {
    Client& client = clients.at(outcome.request);
    client.decision.emplace(std::move(outcome.decision.value()));
    client.handoff.emplace(true);
    client.next_token = static_cast<TokenId>(client.received.size());
    client.prefill_is_running = true;
  }

  void send_frame(Client& client) {
    const bool decode_has_ended = client.next_token > kReplyTokens;
    if (client.prefill_is_running &&
        (legs_run_in_turn_ || decode_has_ended || random_() % 3 == 0)) {
      client.prefill_is_running = false;
      client.decision->prefill_booking.complete(now_, 0);
      return client.handoff->on_frame(Role::prefill, {.output = {.tokens = {0}}, .last = true});
    }
    engines::Frame frame{.last = client.next_token == kReplyTokens};
    if (!frame.last) frame.output.tokens = {client.next_token};
    if (++client.next_token >= kReplyTokens) frame.finish = generation::FinishReason::length;
    client.handoff->on_frame(Role::decode, std::move(frame));
  }

  // A worker that cannot be reached is lost to every client.
  void strike(std::size_t id, const Fault& fault) {
    Client& struck = clients.at(id);
    struck.may_fail = http_status(fault.kind) < 500;
    if (fault.kind == ErrorKind::cancelled) {
      if (struck.handoff) struck.handoff->cancel();
      if (router_.cancel(id)) struck.endings.emplace_back(fail(fault.kind, "left"));
      return;
    }
    if (!struck.handoff) return;
    const auto worker_of = [&](const Client& client) {
      const routing::Route& route = client.decision->route;
      return fault.leg == Role::prefill ? route.prefill.worker : route.decode->worker;
    };
    const bool is_death = fault.kind == ErrorKind::unreachable;
    if (is_death) router_.set_down(worker_of(struck));
    for (Client& client : clients) {
      if (!client.handoff || (fault.leg == Role::prefill && !client.prefill_is_running)) continue;
      if (&client != &struck && (!is_death || worker_of(client) != worker_of(struck))) continue;
      if (fault.leg == Role::prefill) client.prefill_is_running = false;
      client.handoff->on_failure(fault.leg, {fault.kind, "struck"});
    }
  }

  void settle(std::size_t id) {
    Client& client = clients.at(id);
    if (!client.handoff) return;
    std::ranges::copy(std::exchange(client.handoff->output().tokens, {}),
                      std::back_inserter(client.received));
    const auto ending = client.handoff->ending();
    if (!ending) return;

    // Frames that are still on their way must change nothing.
    const engines::Handoff before = *client.handoff;
    client.handoff->on_frame(Role::decode, {.output = {.tokens = {99}}, .last = true});
    client.handoff->on_failure(Role::prefill, {ErrorKind::upstream, "late"});
    EXPECT_TRUE(client.handoff->output().empty());
    EXPECT_EQ(client.handoff->failed_leg(), before.failed_leg());

    const routing::Route route = client.decision->route;
    client.decision.reset();
    client.handoff.reset();
    client.may_fail = client.may_fail || before.output_is_suspect();
    if (*ending) return client.endings.push_back({});
    const Setback setback{.kind = ending->error().kind,
                          .first_worker = route.prefill.worker,
                          .decode_worker = route.decode->worker,
                          .on_decode = before.failed_leg() == Role::decode,
                          .had_arrived = true};
    if (!before.output_is_suspect() && client.recovery.may_try_again(setback))
      return submit(id, client.recovery.other_workers(router_.specs(), {}).value());
    client.endings.emplace_back(std::unexpected(ending->error()));
  }

  std::mt19937 random_;
  bool legs_run_in_turn_;
  TimePoint now_;
  routing::Router router_{{}, 4};
};

void expect_one_right_ending_each(const Simulation& simulation) {
  const std::vector<TokenId> whole{0, 1, 2, 3};
  for (const Simulation::Client& client : simulation.clients) {
    ASSERT_EQ(client.endings.size(), 1U);
    ASSERT_TRUE(client.endings[0] || client.may_fail) << client.endings[0].error().message;
    ASSERT_LE(client.received.size(), whole.size());
    ASSERT_TRUE(std::equal(client.received.begin(), client.received.end(), whole.begin()));
    ASSERT_TRUE(!client.endings[0] || client.received == whole);
  }
  ASSERT_EQ(simulation.booked(), 0U);
}

TEST(HandoffSimulation, AFaultAtEveryStepLeavesNoLoadAndGivesEveryClientOneEnding) {
  using enum ErrorKind;
  for (unsigned seed = 0; seed < 8; ++seed) {
    const bool in_turn = seed % 2 == 0;
    const std::size_t steps = Simulation(seed, in_turn).run(std::nullopt);
    ASSERT_GT(steps, 30U);
    for (std::size_t step = 0; step < steps; ++step) {
      for (const Role leg : {Role::prefill, Role::decode}) {
        for (const auto kind : {cancelled, invalid, unavailable, upstream, timeout, unreachable}) {
          SCOPED_TRACE(
              fmt::format("seed {}, step {}, {} {}", seed, step, to_string(leg), to_string(kind)));
          Simulation simulation(seed, in_turn);
          simulation.run(Simulation::Fault{step, leg, kind});
          ASSERT_NO_FATAL_FAILURE(expect_one_right_ending_each(simulation));
        }
      }
    }
  }
}

}  // namespace
}  // namespace baton::server
