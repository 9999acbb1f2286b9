#include <algorithm>
#include <map>

#include "routing_fixture.h"

namespace baton::routing {
namespace {

// One prefill rank, in front of which requests wait.
class Holding : public Routing {
 protected:
  Holding() : Routing({}) { router.set_up(kPrefill, spec(Role::prefill, 1)); }

  // A prompt that shares nothing with any other.
  RequestId submit(std::size_t tokens, std::int64_t priority = 0, TenantShare tenant = {}) {
    ++last_id;
    const auto prompt = blocks_of(count_from(static_cast<TokenId>(last_id) * 100'000, tokens));
    router.submit(last_id, {.prompt = prompt, .priority = priority, .tenant = tenant}, now);
    advance();
    return last_id;
  }

  void advance() {
    for (Outcome& outcome : router.advance(now)) {
      released.push_back(outcome.request);
      decisions.emplace(outcome.request, std::move(outcome.decision));
    }
  }

  void complete(RequestId id, Duration after) {
    now += after;
    decisions.at(id)->prefill_booking.complete(now, 0);
    advance();
  }

  // Runs prompts of several lengths one at a time. `seconds` tells how long a worker takes.
  void teach(const std::function<double(WorkerId, double tokens)>& seconds) {
    for (std::size_t i = 0; i < 60; ++i) {
      const std::size_t tokens = 500 + i % 7 * 9000;
      const RequestId id = submit(tokens);
      complete(id, from_seconds(seconds(decisions.at(id)->route.prefill.worker,
                                        static_cast<double>(tokens))));
      decisions.erase(id);
    }
    released.clear();
  }

  double learned_rate(WorkerId worker) const {
    return router.status(worker)[0].prefill_tokens_per_second;
  }

  std::vector<RequestId> released;
  std::map<RequestId, Result<Decision>> decisions;
};

double a_second_per_10k(WorkerId /*worker*/, double tokens) {
  return 0.01 + tokens / 10'000;
}

constexpr TenantShare kLoud{.id = 1, .weight = 1, .fraction = 0.25};
constexpr TenantShare kQuiet{.id = 2, .weight = 3, .fraction = 0.75};

TEST_F(Holding, ARankThatIsFarSlowerThanGuessedIsNotSentATenantsWholeLine) {
  for (int i = 0; i < 60; ++i) submit(2000, 0, kLoud);
  for (int step = 0; step < 200; ++step) {
    now += 10ms;
    advance();
  }
  EXPECT_LE(released.size(), 5U);
}

TEST_F(Holding, ARankThatHasNeverBeenIdleIsStillLearnedFrom) {
  for (int i = 0; i < 100; ++i) submit(2000);
  for (std::size_t i = 0; i < 80; ++i) {
    now += 490ms;
    advance();
    ASSERT_GT(released.size(), i + 1);
    complete(released[i], 10ms);
  }
  EXPECT_LT(learned_rate(0), 10'000);
}

TEST_F(Holding, AQuietTenantIsNextBehindAnothersSixtyPrompts) {
  for (int i = 0; i < 60; ++i) submit(2000, 0, kLoud);
  complete(released.at(0), 200ms);
  const std::size_t sent_before = released.size();
  const RequestId quiet = submit(9000, 0, kQuiet);
  for (std::size_t i = 1; released.size() == sent_before; ++i) complete(released.at(i), 200ms);
  EXPECT_EQ(released.at(sent_before), quiet);
}

TEST_F(Holding, UncachedTokensFollowTheWeights) {
  teach(a_second_per_10k);
  std::map<RequestId, std::uint64_t> tenants;
  for (int i = 0; i < 150; ++i) {
    tenants[submit(2000, 0, kLoud)] = kLoud.id;
    tenants[submit(5000, 0, kQuiet)] = kQuiet.id;
  }
  std::array<double, 2> tokens{};
  for (std::size_t i = 0; i < 200; ++i) {
    const bool is_loud = tenants.at(released.at(i)) == kLoud.id;
    tokens.at(is_loud ? 0 : 1) += is_loud ? 2000 : 5000;
    complete(released[i], is_loud ? 210ms : 510ms);
  }
  EXPECT_NEAR(tokens[1] / tokens[0], 3, 0.1);
}

TEST_F(Holding, APriorityThatTheOperatorAllowsGoesAheadOfOtherTenants) {
  const RequestId running = submit(20'000, 0, kLoud);
  const RequestId first = submit(5000, 1, kLoud);
  const RequestId second = submit(5000, 1, kLoud);
  submit(5000, 0, kQuiet);
  complete(running, 2s);
  complete(first, 500ms);
  EXPECT_EQ(released, (std::vector{running, first, second}));
}

TEST_F(Holding, RequestsKeepTheirPlacesWhenThePolicyChanges) {
  router.set_settings({.policy = Policy::dynamo, .dynamo = {.queue = true}});
  const RequestId running = submit(20'000);
  const RequestId early = submit(5000);
  now += 1s;
  router.set_settings({});
  advance();
  const RequestId late = submit(5000);
  complete(running, 1s);
  EXPECT_EQ(released, (std::vector{running, early}));

  router.set_settings({.policy = Policy::dynamo, .dynamo = {.queue = true}});
  advance();
  EXPECT_EQ(router.waiting(), 1U);
  complete(early, 500ms);
  EXPECT_EQ(released.back(), late);
}

TEST_F(Holding, AnIdleRankAndABatchOfSmallPromptsWaitForNothing) {
  for (int i = 0; i < 8; ++i) submit(100);
  EXPECT_EQ(released.size(), 8U);
  EXPECT_EQ(router.next_release(), std::nullopt);
}

TEST_F(Holding, TheShortestLeavesFirstAndPriorityComesBeforeThat) {
  teach(a_second_per_10k);
  const RequestId running = submit(20'000);
  const RequestId longer = submit(9000);
  const RequestId shorter = submit(4000);
  const RequestId urgent = submit(15'000, 1);
  EXPECT_EQ(router.waiting(), 3U);
  for (int i = 0; i < 3; ++i) complete(released.back(), 10ms);
  EXPECT_EQ(released, (std::vector{running, urgent, shorter, longer}));
}

TEST_F(Holding, TheNextPromptIsSentJustBeforeTheRankIsFree) {
  teach(a_second_per_10k);
  submit(20'000);
  submit(20'000);
  const double until_release = to_seconds(*router.next_release() - now);
  EXPECT_GT(until_release, 1.8);
  EXPECT_LT(until_release, 2.01);
  now = *router.next_release();
  advance();
  EXPECT_EQ(released.size(), 2U);
}

TEST_F(Holding, ALongPromptIsNotStarvedByAStreamOfShortOnes) {
  teach(a_second_per_10k);
  // Enough short ones that some still wait when one is sent early as a probe.
  for (int i = 0; i < 20; ++i) submit(5000);
  const RequestId long_one = submit(20'000);
  const TimePoint arrival = now;
  for (std::size_t next = 0; !decisions.contains(long_one); ++next) {
    submit(5000);
    complete(released.at(next), 510ms);
    ASSERT_LT(now - arrival, 60s);
  }
  EXPECT_GT(now - arrival, 20s);
}

TEST_F(Holding, SmallPromptsPassAnOverdueBacklogButCannotStarveIt) {
  teach(a_second_per_10k);
  for (int i = 0; i < 3; ++i) submit(20'000);
  const RequestId last_long = last_id;
  now += 5min;
  for (int i = 0; i < 30; ++i) submit(1000);
  for (std::size_t next = 0; !decisions.contains(last_long); ++next)
    complete(released.at(next), 110ms);
  const auto ahead = std::ranges::find(released, last_long) - released.begin();
  EXPECT_GE(ahead, 2 + 5);
  EXPECT_LE(ahead, 2 + 2 * 5);
}

TEST_F(Holding, DecodeIsChosenWhenTheRequestLeaves) {
  submit(20'000);
  const RequestId held = submit(20'000);
  router.set_up(kSpare, spec(Role::decode, 1));
  complete(released.back(), 1s);
  EXPECT_EQ(decisions.at(held)->route.decode->worker, kSpare);
}

TEST_F(Holding, AWaitingRequestMovesToANewWorkerOrIsRefusedWithTheLast) {
  submit(50'000);
  const RequestId moved = submit(50'000);
  router.set_up(kSpare, spec(Role::prefill, 1));
  advance();
  EXPECT_EQ(decisions.at(moved)->route.prefill.worker, kSpare);

  const RequestId cancelled = submit(50'000);
  const RequestId stranded = submit(50'000);
  EXPECT_TRUE(router.cancel(cancelled));
  router.set_down(kPrefill);
  router.set_down(kSpare);
  advance();
  EXPECT_EQ(decisions.at(stranded).error().kind, ErrorKind::unavailable);
  EXPECT_FALSE(decisions.contains(cancelled));
  EXPECT_EQ(router.waiting(), 0U);
}

TEST_F(Holding, ItLearnsWhateverSpeedAWorkerHas) {
  for (const double rate : {300.0, 200'000.0}) {
    for (int round = 0; round < 2; ++round)
      teach([&](WorkerId, double tokens) { return tokens / rate; });
    EXPECT_NEAR(learned_rate(kPrefill) / rate, 1, 0.1) << rate;
    router = Router({}, 3);
    router.set_up(kPrefill, spec(Role::prefill, 1));
    router.set_up(kDecode, spec(Role::decode, 1));
  }
}

TEST_F(Holding, AWaitForDecodesPagesIsNotTakenForPrefill) {
  WorkerSpec small = spec(Role::decode, 1);
  small.capacity_tokens = 100'000;
  router.set_up(kDecode, small);
  teach(a_second_per_10k);
  const double rate = learned_rate(kPrefill);

  complete(submit(99'000), 9910ms);
  for (int i = 0; i < 30; ++i) {
    const RequestId id = submit(5000);
    complete(id, 20s);
    decisions.erase(id);
  }
  EXPECT_NEAR(learned_rate(kPrefill) / rate, 1, 0.02);
}

TEST_F(Holding, OneStallDoesNotMakeAWorkerLookSlow) {
  teach(a_second_per_10k);
  const double rate = learned_rate(kPrefill);
  complete(submit(5000), 5min);
  EXPECT_NEAR(learned_rate(kPrefill) / rate, 1, 0.1);
}

}  // namespace
}  // namespace baton::routing
