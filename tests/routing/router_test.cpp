#include <algorithm>

#include "routing_fixture.h"

namespace baton::routing {
namespace {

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

TEST_F(Routing, EventsThatWereReadBeforeARestartCountForNothing) {
  const std::vector<TokenId> tokens = count_from(0, 10 * kBlock);
  const auto stale = router.follower(kPrefill, 2);
  stale->read(std::vector<KvEvent>{stored(tokens)});
  router.set_up(kPrefill, spec(Role::prefill, 4));
  router.apply(kPrefill, 2, std::vector<KvEvent>{stored(count_from(1000, 3 * kBlock))});
  router.apply(kPrefill, 2, *stale);
  stale->settle();
  EXPECT_EQ(router.status(kPrefill)[2].indexed_blocks, 3U);
  EXPECT_EQ(route(tokens)->predicted_hit, 0U);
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
  auto first = route(count_from(0, 1000));
  now += 1min;
  EXPECT_EQ(route(count_from(0, 1100))->explanation.best_overlap_tokens, 992U);
  first->decision.prefill_booking.complete(now, 0);
  now += 1s;
  EXPECT_EQ(route(count_from(0, 1100))->prefill.rank, first->prefill.rank);
  now += 2s;
  EXPECT_EQ(route(count_from(0, 1100))->predicted_hit, 0U);
}

TEST_F(Routing, APromptThatFailedIsNotCountedOn) {
  ASSERT_TRUE(route(count_from(0, 1000)));
  EXPECT_EQ(route(count_from(0, 1100))->predicted_hit, 0U);
}

TEST_F(Routing, AWorkerWithNoEventsIsModelledAtItsRealCapacity) {
  WorkerSpec silent = spec(Role::prefill, 1);
  silent.has_events = false;
  silent.capacity_tokens = 10 * kBlock;
  router.set_up(kPrefill, silent);
  ASSERT_TRUE(route(count_from(0, 6 * kBlock)));
  ASSERT_TRUE(route(count_from(1000, 6 * kBlock)));
  now += 1h;
  EXPECT_EQ(route(count_from(0, 100))->predicted_hit, 4 * kBlock);
  EXPECT_EQ(router.take_alert_changes().at(0).alert, Alert::no_events);
}

TEST_F(Routing, AHitInTheHostsMemoryIsWorthLessThanOneOnTheGpu) {
  BlocksStored offloaded = stored(count_from(0, 1600));
  offloaded.tier = Tier::host;
  router.apply(kPrefill, 1, std::vector<KvEvent>{offloaded});
  EXPECT_EQ(route(count_from(0, 1700))->prefill.rank, 1U);
  router.apply(kPrefill, 2, std::vector<KvEvent>{stored(count_from(0, 1440))});
  EXPECT_EQ(route(count_from(0, 1700))->prefill.rank, 2U);
}

TEST_F(Routing, ANewWorkerGetsItsShareOfConversationsThatShareAHead) {
  const auto serve_many = [&](TokenId first) {
    for (TokenId i = first; i < first + 400; ++i) {
      const auto prompt = count_from(0, 20'000) + count_from(i * 100'000, 60);
      const Placement home = route(prompt)->prefill;
      router.apply(home.worker, home.rank.value_or(0), std::vector<KvEvent>{stored(prompt)});
      now += 1s;
    }
  };
  serve_many(1);
  router.set_up(kSpare, spec(Role::prefill, 1));
  serve_many(1000);
  EXPECT_NEAR(router.status(kSpare)[0].routed, 80, 24);
}

TEST_F(Routing, HitsThatKeepFallingShortAreNamedAndCountForLess) {
  const auto prompt = count_from(0, 1600);
  const std::size_t home = serve(prompt);
  const auto report = [&](std::size_t hit, int times) {
    for (int i = 0; i < times; ++i) route(prompt)->decision.prefill_booking.complete(now, hit);
    return router.take_alert_changes();
  };
  EXPECT_TRUE(report(0, 2).empty());
  const AlertChange raised = report(0, 3).at(0);
  EXPECT_EQ(raised.alert, Alert::hit_shortfall);
  EXPECT_EQ(raised.placement.rank, home);
  EXPECT_LT(router.status(kPrefill)[home].trust, 0.5);
  EXPECT_FALSE(report(1584, 10).at(0).raised);
  EXPECT_EQ(router.status(kPrefill)[home].trust, 1);
}

TEST_F(Routing, OnlyPromptsThatNoEventFollowedCountAsUnannounced) {
  router.set_up(kPrefill, spec(Role::prefill, 1));
  TokenId first = 0;
  const auto compute = [&](bool announces_first) {
    std::vector<Routed> step;
    step.reserve(4);
    while (step.size() < 4) step.push_back(*route(count_from(first += 1000, 160)));
    if (announces_first)
      router.apply(kPrefill, 0, std::vector<KvEvent>{stored(count_from(first, 160))});
    for (Routed& routed : step) routed.decision.prefill_booking.complete(now, 0);
    now += 1min;
    return router.take_alert_changes();
  };
  EXPECT_TRUE(compute(true).empty());
  EXPECT_TRUE(compute(false).empty());
  EXPECT_EQ(compute(false).at(0).alert, Alert::events_silent);
}

TEST_F(Routing, AnOffloadedBlockDoesNotShowThatBlocksHaveTheRightSize) {
  const std::vector<KvEvent> offload{BlocksStored{.tier = Tier::host, .by_handle = {1}}};
  for (int i = 0; i < 3; ++i) {
    router.note_other_block_size(kPrefill, 0);
    router.apply(kPrefill, 0, offload);
  }
  const std::vector<AlertChange> changes = router.take_alert_changes();
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].alert, Alert::block_size_mismatch);
}

TEST_F(Routing, ExplainingChangesNothing) {
  const std::size_t home = serve(count_from(0, 160));
  for (int i = 0; i < 20; ++i) {
    const Route explained =
        *router.explain({blocks_of(count_from(0, 100) + count_from(900, 100))}, now);
    EXPECT_EQ(explained.prefill.rank, home);
    EXPECT_EQ(explained.explanation.reason, Reason::cache);
    EXPECT_EQ(explained.explanation.best_overlap_tokens, 96U);
    EXPECT_EQ(explained.explanation.candidates.size(), 4U);
  }
  EXPECT_EQ(router.status(kPrefill)[home].routed, 1U);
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
  const auto weak = route(count_from(0, 45));
  EXPECT_NE(weak->prefill.rank, home);
  EXPECT_EQ(weak->explanation.reason, Reason::load_over_cache);
}

TEST_F(Routing, AStrongMatchIsWorthAWait) {
  const std::size_t home = serve(count_from(0, 20'000));
  const auto running = route(count_from(0, 20'000) + count_from(50'000, 5000));
  EXPECT_EQ(route(count_from(0, 20'050))->prefill.rank, home);
}

TEST_F(Routing, ALargeFleetStillFindsTheHolderAndSpreadsTheRest) {
  router.set_up(kPrefill, spec(Role::prefill, 256));
  for (TokenId i = 0; i < 2560; ++i) serve(count_from(i * 1000, 100));
  for (const RankStatus& rank : router.status(kPrefill)) EXPECT_NEAR(rank.routed, 10, 2);
  for (TokenId i = 0; i < 100; ++i) EXPECT_EQ(route(count_from(i * 1000, 120))->predicted_hit, 96U);
}

TEST_F(Routing, AReplyThatShowsNoFirstTokenLeavesNoWaitBehind) {
  router.set_up(kPrefill, spec(Role::both, 2));
  auto whole = route({.prompt = blocks_of(count_from(0, 20'000)), .shows_first_token = false});
  EXPECT_EQ(router.status(kPrefill)[0].load.prefill_tokens, 0U);
  const routing::Request next{blocks_of(count_from(0, 20'100))};
  EXPECT_GT(std::ranges::max(router.explain(next, now)->explanation.candidates, {},
                             &Candidate::wait_seconds)
                .wait_seconds,
            0.5);
  whole->decision.prefill_booking.complete(now, 0);
  EXPECT_NEAR(router.explain(next, now)->explanation.candidates[0].wait_seconds, 0, 1e-9);
}

TEST_F(Routing, SuchAReplyGivesBackWhatIsLeftOfItsTimeIfItIsCancelled) {
  router.set_up(kPrefill, spec(Role::both, 1));
  const auto wait = [&] {
    router.advance(now);
    return router.explain({blocks_of(count_from(0, 100))}, now)
        ->explanation.candidates[0]
        .wait_seconds;
  };
  std::optional first =
      route({.prompt = blocks_of(count_from(0, 20'000)), .shows_first_token = false});
  const double each = wait();
  ASSERT_GT(each, 0.5);
  now += from_seconds(0.99 * each);
  std::optional second =
      route({.prompt = blocks_of(count_from(1, 20'000)), .shows_first_token = false});
  ASSERT_TRUE(*second);
  now += from_seconds(0.5 * each);
  first.reset();
  EXPECT_NEAR(wait(), 0.51 * each, 0.001 * each);
  second.reset();
  EXPECT_NEAR(wait(), 0, 1e-6);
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
  EXPECT_TRUE(error.message.ends_with("too long: 994 tokens > 993 maximum"));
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

TEST_F(Routing, APairNeverCrossesRevisions) {
  WorkerSpec newer = spec(Role::decode, 1);
  newer.layout.revision = "2";
  router.set_up(kSpare, newer);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(route(count_from(0, 5))->decode->worker, kDecode);
  router.set_down(kDecode);
  EXPECT_TRUE(route(count_from(0, 5)).error().message.ends_with("cache layout and revision"));
}

TEST(Eligibility, PairsKeepToOneImageAsLongAsAnyPairCan) {
  using Ids = std::vector<std::size_t>;
  std::vector<WorkerSpec> workers;
  const auto add = [&](Role role, const char* image) {
    workers.push_back({.role = role,
                       .max_prompt_tokens = 9,
                       .context_tokens = 9,
                       .layout = {.image = image},
                       .up = true});
  };
  add(Role::prefill, "old");
  add(Role::decode, "old");
  add(Role::prefill, "new");
  EXPECT_EQ(eligible_workers(workers, {}), Ids{0});
  EXPECT_FALSE(has_path(workers, {false, true, true}, Liveness::up_only)) << "so the old pod stays";
  add(Role::decode, "new");
  EXPECT_EQ(eligible_workers(workers, {}), (Ids{0, 2}));
  EXPECT_EQ(partners(workers, workers[0], {}), Ids{1});
  EXPECT_EQ(partners(workers, workers[2], {}), Ids{3});
  workers[1].up = workers[2].up = false;
  EXPECT_EQ(eligible_workers(workers, {}), Ids{0});
  EXPECT_EQ(partners(workers, workers[0], {}), Ids{3});
}

TEST(Eligibility, PairsKeepToTheSameFlagsEvenWhereEachRoleHasItsOwnImage) {
  using Ids = std::vector<std::size_t>;
  std::vector<WorkerSpec> workers;
  const auto add = [&](Role role, CacheFlags flags) {
    workers.push_back(
        {.role = role,
         .max_prompt_tokens = 9,
         .context_tokens = 9,
         .layout = {.image = role == Role::prefill ? "p" : "d", .cache_flags = std::move(flags)},
         .up = true});
  };
  add(Role::prefill, {{"model", "a"}, {"transfer", "Multi"}});
  add(Role::decode, {{"model", "a"}, {"transfer", "Nixl"}});
  add(Role::prefill, {{"model", "b"}, {"transfer", "Multi"}});
  EXPECT_EQ(eligible_workers(workers, {}), Ids{0});
  add(Role::decode, {{"model", "b"}, {"transfer", "Nixl"}});
  EXPECT_EQ(eligible_workers(workers, {}), (Ids{0, 2}));
  EXPECT_EQ(partners(workers, workers[0], {}), Ids{1});
  EXPECT_EQ(partners(workers, workers[2], {}), Ids{3});
  add(Role::prefill, {{"model", "a"}, {"transfer", "Multi"}, {"dtype", "half"}});
  EXPECT_EQ(eligible_workers(workers, {}), (Ids{0, 2, 4})) << "a flag of one role is no conflict";
}

TEST_F(Routing, OnlyAllowedWorkersAreChosen) {
  router.set_up(kSpare, spec(Role::decode, 1));
  const routing::Request request{blocks_of(count_from(0, 5)), {}, {true, false, true}};
  for (int i = 0; i < 3; ++i) EXPECT_EQ(route(request)->decode->worker, kSpare);
  router.set_down(kSpare);
  EXPECT_EQ(route(request).error().kind, ErrorKind::unavailable);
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
  EveryPolicy() : Routing({.policy = GetParam(), .hold = false}) {}
};

TEST_P(EveryPolicy, SpreadsColdRequestsEvenly) {
  std::vector<Routed> running;
  for (TokenId i = 0; i < 40; ++i) serve(count_from(i * 1000, 100));
  for (TokenId i = 40; i < 80; ++i) running.push_back(*route(count_from(i * 1000, 100)));
  // Dynamo breaks ties at random.
  const int slack = GetParam() == Policy::dynamo ? 6 : 0;
  for (const RankStatus& rank : router.status(kPrefill)) EXPECT_NEAR(rank.routed, 20, slack);
}

TEST_P(EveryPolicy, ABothWorkerThatHoldsNearlyAllServesAloneUntilItIsBusy) {
  router.set_up(kSpare, spec(Role::both, 1));
  const std::vector<KvEvent> cached{stored(count_from(0, 1600))};
  router.apply(kSpare, 0, cached);
  router.apply(kPrefill, 0, cached);
  std::vector<Routed> running;
  for (int i = 0; i < 8; ++i) {
    running.push_back(*route(count_from(0, 1610)));
    EXPECT_FALSE(running.back().decode);
  }
  // That policy follows its own match, up to a far larger imbalance.
  EXPECT_EQ(route(count_from(0, 1610))->decode.has_value(), GetParam() != Policy::cache_aware);
}

INSTANTIATE_TEST_SUITE_P(Routing, EveryPolicy,
                         testing::Values(Policy::predictive, Policy::round_robin,
                                         Policy::least_load, Policy::dynamo, Policy::cache_aware));

class CacheAware : public Routing {
 protected:
  CacheAware() : Routing({.policy = Policy::cache_aware, .hold = false}) {}
};

TEST_F(CacheAware, ForgetsWhatARestartedWorkerHeld) {
  const std::size_t home = serve(count_from(0, 1600));
  router.set_down(kPrefill);
  router.set_up(kPrefill, spec(Role::prefill, 4));
  std::vector<Routed> running;
  for (TokenId i = 1; i <= 4; ++i) {
    if (auto cold = route(count_from(i * 10'000, 100)); cold->prefill.rank == home)
      running.push_back(std::move(*cold));
  }
  ASSERT_FALSE(running.empty());
  EXPECT_NE(route(count_from(0, 1610))->prefill.rank, home);
}

}  // namespace
}  // namespace baton::routing
