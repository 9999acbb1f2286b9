#include "baton/routing/router.h"

#include <gtest/gtest.h>

#include "stored.h"

namespace baton::routing {
namespace {

using namespace std::chrono_literals;

constexpr WorkerId kPrefill = 0;
constexpr WorkerId kDecode = 1;
constexpr WorkerId kSpare = 2;

WorkerSpec spec(Role role, std::size_t ranks, std::size_t context_tokens = 100'000) {
  return {.role = role,
          .ranks = ranks,
          .block_size = role == Role::decode ? std::nullopt : std::optional(kBlock),
          .max_prompt_tokens = context_tokens - 7,
          .context_tokens = context_tokens};
}

std::vector<TokenId> operator+(std::vector<TokenId> a, const std::vector<TokenId>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

class Routing : public testing::Test {
 protected:
  explicit Routing(Policy policy = Policy::predictive) : router({policy}, 3) {
    router.set_up(kPrefill, spec(Role::prefill, 4));
    router.set_up(kDecode, spec(Role::decode, 1));
  }

  Result<Decision> route(const std::vector<TokenId>& tokens, std::string_view salt = "",
                         std::optional<std::size_t> output_tokens = {}) {
    return router.route({blocks_of(tokens, salt), output_tokens}, now);
  }

  // Routes a request, lets it finish, and lets its rank cache it.
  std::size_t serve(const std::vector<TokenId>& tokens) {
    const std::size_t rank = *route(tokens)->prefill.rank;
    router.apply(kPrefill, rank, std::vector<KvEvent>{stored(tokens)});
    now += 1min;
    return rank;
  }

  Router router;
  TimePoint now;
};

TEST_F(Routing, EveryTurnFollowsItsConversation) {
  std::vector<TokenId> conversation = count_from(0, 40);
  const std::size_t home = serve(conversation);
  for (TokenId turn = 1; turn < 20; ++turn) {
    serve(count_from(turn * 10'000, 100));
    const std::size_t cached = conversation.size() / kBlock * kBlock;
    conversation = conversation + count_from(turn * 100, 40);
    const auto decision = route(conversation);
    EXPECT_EQ(decision->prefill.rank, home);
    EXPECT_EQ(decision->predicted_hit, cached);
    router.apply(kPrefill, home, std::vector<KvEvent>{stored(conversation)});
  }
}

TEST_F(Routing, AnEditedTurnStaysWithItsConversation) {
  const std::size_t home = serve(count_from(0, 37));
  for (TokenId edit = 1; edit <= 7; ++edit) {
    EXPECT_EQ(serve(count_from(0, 37) + count_from(edit * 100, 40)), home);
  }
}

TEST_F(Routing, AnotherSaltPredictsNoHit) {
  serve(count_from(0, 100));
  EXPECT_EQ(route(count_from(0, 100), "other")->predicted_hit, 0U);
}

TEST_F(Routing, TheLastTokenIsNeverAHit) {
  serve(count_from(0, 2 * kBlock));
  EXPECT_EQ(route(count_from(0, 2 * kBlock))->predicted_hit, kBlock);
}

TEST_F(Routing, APromptJustRoutedCountsUntilItsEventsAreOverdue) {
  const auto home = route(count_from(0, 1000))->prefill.rank;
  EXPECT_EQ(route(count_from(0, 1100))->prefill.rank, home);
  now += 3s;
  EXPECT_EQ(route(count_from(0, 1100))->predicted_hit, 0U);
}

TEST_F(Routing, ASharedSystemPromptMakesNoHotSpot) {
  for (const std::size_t head : {24, 20'000}) {
    std::array<int, 4> served{};
    for (TokenId i = 1; i <= 400; ++i) {
      ++served.at(
          serve(count_from(static_cast<TokenId>(head), head) + count_from(i * 100'000, 60)));
    }
    for (const int count : served) EXPECT_NEAR(count, 100, 30) << "a head of " << head;
  }
}

TEST_F(Routing, AWeakMatchYieldsToLoad) {
  const std::size_t home = serve(count_from(0, 40));
  const auto long_prefill = route(count_from(0, 40) + count_from(5000, 5000));
  ASSERT_EQ(long_prefill->prefill.rank, home);
  EXPECT_NE(route(count_from(0, 45))->prefill.rank, home);
}

TEST_F(Routing, LoadIsBookedUntilTheDecisionIsDropped) {
  {
    const auto decision = route(count_from(0, 100));
    EXPECT_EQ(router.status(kPrefill)[*decision->prefill.rank].load, (Load{1, 100, 0}));
    EXPECT_EQ(router.status(kDecode)[0].load, (Load{1, 0, 100}));
    router.set_down(kDecode);
    router.set_up(kDecode, spec(Role::decode, 1));
    EXPECT_EQ(router.status(kDecode)[0].load, (Load{1, 0, 100}));
  }
  for (const RankStatus& rank : router.status(kPrefill)) EXPECT_EQ(rank.load, Load{});
  EXPECT_EQ(router.status(kDecode)[0].load, Load{});
}

TEST_F(Routing, DecodeGoesWhereLeastIsHeld) {
  router.set_up(kSpare, spec(Role::decode, 1));
  const auto large = route(count_from(0, 5000));
  const auto first = route(count_from(10'000, 50));
  const auto second = route(count_from(20'000, 50));
  EXPECT_NE(first->decode->worker, large->decode->worker);
  EXPECT_NE(second->decode->worker, large->decode->worker);
}

TEST_F(Routing, AWorkerWithOneRankIsGivenNone) {
  EXPECT_EQ(route(count_from(0, 5))->decode->rank, std::nullopt);
}

TEST_F(Routing, ALongPromptGoesToTheDecodeWorkerThatHoldsIt) {
  router.set_up(kSpare, spec(Role::decode, 1, 1000));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(route(count_from(0, 2000))->decode->worker, kDecode);
  router.set_down(kDecode);
  EXPECT_EQ(route(count_from(0, 2000)).error().kind, ErrorKind::unavailable);
}

TEST_F(Routing, OverflowIsRefusedWithTheCounts) {
  router.set_up(kDecode, spec(Role::decode, 1, 1000));
  EXPECT_EQ(route(count_from(0, 900), "", 100)->output_room, 100U);
  EXPECT_EQ(route(count_from(0, 900), "", 101).error().message,
            "this model's maximum context length is 1000 tokens, but you requested 1001 (900 in "
            "the prompt and 101 for the completion)");
  const Error error = route(count_from(0, 994)).error();
  EXPECT_EQ(error.code, "context_length_exceeded");
  EXPECT_TRUE(error.message.ends_with("it has 994 tokens, and the limit is 993"));
}

TEST_F(Routing, NeedsAPairThatAgreesOrABothWorker) {
  WorkerSpec other_layout = spec(Role::decode, 1);
  other_layout.layout.kv_type = "other";
  router.set_up(kDecode, other_layout);
  EXPECT_FALSE(has_path(router.specs(), {}, Liveness::up_only));
  router.set_down(kPrefill);
  EXPECT_EQ(route(count_from(0, 5)).error().message, "no prefill worker is up");

  router.set_up(kSpare, spec(Role::both, 1));
  const auto decision = route(count_from(0, 5));
  EXPECT_FALSE(decision->decode);
  EXPECT_EQ(router.status(kSpare)[0].load, (Load{1, 5, 5}));
}

TEST(Pairing, NeedsOneEngineOneKvTypeAndPagesThatTheTransferCanFill) {
  const CacheLayout small{"vllm", "auto", 16, true};
  EXPECT_EQ(mismatch(small, {"sglang", "auto", 16}), "engine");
  EXPECT_EQ(mismatch(small, {"vllm", "fp8", 16}), "KV type");
  EXPECT_EQ(mismatch(small, {"vllm", "auto", 64}), "page size");
  EXPECT_EQ(mismatch(small, {"vllm", "auto", 64, true}), std::nullopt);
  EXPECT_EQ(mismatch({"vllm", "auto", 64, true}, small), "page size");
}

TEST_F(Routing, OnlyAllowedWorkersAreChosen) {
  router.set_up(kSpare, spec(Role::decode, 1));
  const routing::Request request{blocks_of(count_from(0, 5)), {}, {true, false, true}};
  for (int i = 0; i < 3; ++i) EXPECT_EQ(router.route(request, now)->decode->worker, kSpare);
  router.set_down(kSpare);
  EXPECT_EQ(router.route(request, now).error().kind, ErrorKind::unavailable);
}

TEST_F(Routing, AWorkerThatPicksItsOwnRankCountsAsItsBestAndIsGivenNone) {
  WorkerSpec unpinnable = spec(Role::prefill, 1);
  unpinnable.pinnable = false;
  router.set_up(kSpare, unpinnable);
  router.apply(kSpare, 0, std::vector<KvEvent>{stored(count_from(0, 2 * kBlock))});
  router.apply(kSpare, 5, std::vector<KvEvent>{stored(count_from(0, 4 * kBlock))});
  const auto decision = route(count_from(0, 100));
  EXPECT_EQ(decision->prefill.worker, kSpare);
  EXPECT_EQ(decision->prefill.rank, std::nullopt);
  EXPECT_EQ(decision->predicted_hit, 4 * kBlock);
}

TEST_F(Routing, AShortLastBlockCountsItsRealLength) {
  BlocksStored event = stored(count_from(0, kBlock));
  event.blocks.push_back({1, content_hash(count_from(kBlock, 5))});
  router.apply(kPrefill, 0, std::vector<KvEvent>{event});
  EXPECT_EQ(route(count_from(0, kBlock + 6))->predicted_hit, kBlock + 5);
  EXPECT_EQ(route(count_from(0, kBlock + 9))->predicted_hit, kBlock);
}

TEST_F(Routing, EventsThatHideTheSaltGiveNoHitAcrossSalts) {
  WorkerSpec blind = spec(Role::prefill, 1);
  blind.events_show_salt = false;
  router.set_up(kPrefill, blind);
  const auto cache = [&](const std::vector<TokenId>& tokens) {
    BlocksStored event = stored(tokens);
    event.salt.reset();
    router.apply(kPrefill, 0, std::vector<KvEvent>{event});
    now += 10s;
  };
  const std::vector<TokenId> one_salt = count_from(0, 40);
  ASSERT_TRUE(route(one_salt, "a"));
  cache(one_salt);
  EXPECT_EQ(route(one_salt, "a")->predicted_hit, 2 * kBlock);
  EXPECT_EQ(route(one_salt, "")->predicted_hit, 0U);

  const std::vector<TokenId> two_salts = count_from(100, 40);
  ASSERT_TRUE(route(two_salts, "a") && route(two_salts, "b"));
  cache(two_salts);
  for (const char* salt : {"a", "b", ""}) EXPECT_EQ(route(two_salts, salt)->predicted_hit, 0U);
}

class EveryPolicy : public Routing, public testing::WithParamInterface<Policy> {
 protected:
  EveryPolicy() : Routing(GetParam()) {}
};

TEST_P(EveryPolicy, SpreadsColdRequestsEvenly) {
  std::vector<Decision> running;
  for (TokenId i = 0; i < 40; ++i) serve(count_from(i * 1000, 100));
  for (TokenId i = 40; i < 80; ++i) running.push_back(*route(count_from(i * 1000, 100)));
  for (const RankStatus& rank : router.status(kPrefill)) EXPECT_EQ(rank.routed, 20U);
}

TEST_P(EveryPolicy, ABothWorkerThatHoldsNearlyAllServesAloneUntilItIsBusy) {
  router.set_up(kSpare, spec(Role::both, 1));
  const std::vector<KvEvent> cached{stored(count_from(0, 1600))};
  router.apply(kSpare, 0, cached);
  router.apply(kPrefill, 0, cached);
  std::vector<Decision> running;
  for (int i = 0; i < 8; ++i) {
    running.push_back(*route(count_from(0, 1610)));
    EXPECT_FALSE(running.back().decode);
  }
  EXPECT_TRUE(route(count_from(0, 1610))->decode);
}

INSTANTIATE_TEST_SUITE_P(Routing, EveryPolicy,
                         testing::Values(Policy::predictive, Policy::round_robin,
                                         Policy::least_load));

}  // namespace
}  // namespace baton::routing
