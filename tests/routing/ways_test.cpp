// Which of the three ways a prompt takes.

#include "routing_fixture.h"

namespace baton::routing {
namespace {

// Its decode worker has two ranks, and every worker can take every way.
class Ways : public Routing {
 protected:
  Ways() {
    router.set_up(kPrefill, able(Role::prefill, 4));
    router.set_up(kDecode, able(Role::decode, 2));
  }

  static WorkerSpec able(Role role, std::size_t ranks) {
    WorkerSpec worker = spec(role, ranks);
    worker.block_size = kBlock;
    worker.computes_prompts = worker.shares_prefixes = true;
    return worker;
  }

  void put(WorkerId worker, std::size_t rank, const std::vector<TokenId>& tokens) {
    router.apply(worker, rank, std::vector<KvEvent>{stored(tokens)});
  }

  Route explain(const std::vector<TokenId>& tokens, std::string_view salt = "") {
    return router.explain({blocks_of(tokens, salt)}, now).value();
  }

  // They run on the decode rank that holds `history`, until the result is dropped.
  std::vector<Routed> start_replies(std::size_t count) {
    std::vector<Routed> replies;
    for (std::size_t i = 0; i < count; ++i) {
      replies.push_back(
          *route({.prompt = blocks_of(history), .may_fetch = false, .may_use_decode = false}));
      replies.back().decision.prefill_booking.complete(now += 20ms, std::nullopt);
    }
    router.advance(now += 1min);
    return replies;
  }

  const std::vector<TokenId> history = count_from(1, 8000);
  const std::vector<TokenId> turn = history + count_from(100'000, 500);
};

TEST_F(Ways, ATurnIsComputedOnTheDecodeRankThatHoldsItsHistory) {
  put(kDecode, 1, history);
  const Route chosen = explain(turn);
  EXPECT_EQ(chosen.way, Way::decode);
  EXPECT_EQ(chosen.prefill, (Placement{kDecode, 1}));
  EXPECT_FALSE(chosen.decode);
  EXPECT_EQ(chosen.predicted_hit, 8000U);
  const auto& [prefill, fetch, decode] = chosen.explanation.ways;
  EXPECT_LT(decode.value().cost, fetch.value().cost);
  EXPECT_LT(fetch.value().cost, prefill.value().cost);
}

TEST_F(Ways, AColdPromptAndAnotherSaltAreHandedOff) {
  put(kDecode, 1, history);
  for (const Route& chosen : {explain(count_from(7, 9000)), explain(turn, "other")}) {
    EXPECT_EQ(chosen.way, Way::prefill);
    EXPECT_TRUE(chosen.decode);
    EXPECT_FALSE(chosen.fetch);
  }
}

TEST_F(Ways, EachCanBeTurnedOffAndTheHandOffStillGoesToTheHolder) {
  put(kDecode, 1, history);
  router.set_settings({.prefill_on_decode = false, .hold = false});
  Route chosen = explain(turn);
  EXPECT_EQ(chosen.way, Way::fetch);
  EXPECT_EQ(chosen.fetch.value().source, (Placement{kDecode, 1}));
  EXPECT_EQ(chosen.predicted_hit, 8000U);

  router.set_settings({.prefill_on_decode = false, .fetch = false, .hold = false});
  chosen = explain(turn);
  EXPECT_EQ(chosen.way, Way::prefill);
  EXPECT_EQ(chosen.decode, (Placement{kDecode, 1}));
}

TEST_F(Ways, WorkersThatCanDoNeitherAreServedByAHandOff) {
  WorkerSpec plain = spec(Role::decode, 2);
  plain.block_size = kBlock;
  router.set_up(kDecode, plain);
  put(kDecode, 1, history);
  EXPECT_EQ(explain(turn).way, Way::prefill);
}

TEST_F(Ways, NoPrefixComesFromAnotherLayoutOrFromAWorkerThatIsNotAllowed) {
  WorkerSpec other = able(Role::both, 1);
  other.max_prompt_tokens = 100;
  for (const int difference : {0, 1, 2}) {
    other.layout.kv_type = difference == 1 ? "fp8" : "";
    other.deterministic = difference == 2;
    router.set_up(kSpare, other);
    put(kSpare, 0, history);
    EXPECT_EQ(explain(turn).way, difference == 0 ? Way::fetch : Way::prefill);
    EXPECT_FALSE(
        router.explain({.prompt = blocks_of(turn), .allowed = {true, true, false}}, now)->fetch);
  }
}

TEST_F(Ways, APromptThatIsStillOnItsWayIsNotFetched) {
  const auto first = route(history);
  EXPECT_FALSE(explain(turn).explanation.ways[std::to_underlying(Way::fetch)]);
}

TEST_F(Ways, ManyRunningRepliesKeepAPrefillOffTheirRank) {
  put(kDecode, 1, history);
  put(kPrefill, 0, history);
  const auto replies = start_replies(12);
  const Route chosen = explain(turn);
  EXPECT_EQ(chosen.way, Way::prefill);
  EXPECT_TRUE(chosen.explanation.ways[std::to_underlying(Way::decode)]);
}

TEST_F(Ways, APrefillOnDecodeKeepsWithinTheTokenGap) {
  router.set_settings({.fetch = false, .token_gap = 0.1, .hold = false});
  put(kDecode, 1, history);
  const std::vector<TokenId> long_turn = history + count_from(100'000, 4000);
  EXPECT_EQ(explain(long_turn).way, Way::decode);
  const auto replies = start_replies(1);
  EXPECT_EQ(explain(turn).way, Way::decode);
  EXPECT_EQ(explain(long_turn).way, Way::prefill);
  router.set_settings({.fetch = false, .hold = false});
  EXPECT_EQ(explain(long_turn).way, Way::decode);
}

TEST_F(Ways, ATurnThatIsStillBeingComputedCountsAsAReply) {
  router.set_settings({.fetch = false, .token_gap = 0.05, .hold = false});
  put(kDecode, 1, history);
  const auto first = route(turn);
  ASSERT_EQ(first->way, Way::decode);
  EXPECT_EQ(explain(history + count_from(7, 2000)).way, Way::prefill);
}

TEST_F(Ways, ADeterministicDecodeRankIsNotTakenToKeepAnInexactPrompt) {
  WorkerSpec exact = able(Role::decode, 2);
  exact.deterministic = true;
  exact.has_events = false;
  router.set_up(kDecode, exact);
  auto first = route(history);
  first->decision.prefill_booking.complete(now, 0);
  first->decision.decode_booking.report_reply(now, {});
  EXPECT_FALSE(explain(turn).explanation.ways[std::to_underlying(Way::decode)]);
}

TEST_F(Ways, ADecodeRankWithNoEventsIsModelledWithItsReplies) {
  WorkerSpec silent = able(Role::decode, 2);
  silent.has_events = false;
  router.set_up(kDecode, silent);
  const std::vector<TokenId> reply = count_from(50'000, 161);
  Placement holder;
  {
    auto first = route(history);
    holder = first->decode.value();
    first->decision.prefill_booking.complete(now, 0);
    first->decision.decode_booking.report_reply(now, reply);
  }
  now += 1min;
  const Route extended = explain(history + reply + count_from(7, 40));
  EXPECT_EQ(extended.prefill, holder);
  EXPECT_EQ(extended.predicted_hit, 8160U);
  // A template may drop or rewrite the reply.
  EXPECT_EQ(explain(history + count_from(7, 200)).predicted_hit, 8000U);
  EXPECT_TRUE(router.take_alert_changes().empty());
}

TEST_F(Ways, AHandOffThatGaveNoOutputLeavesNothingInTheModel) {
  WorkerSpec silent = able(Role::decode, 2);
  silent.has_events = false;
  router.set_up(kDecode, silent);
  route(history)->decision.prefill_booking.complete(now, 0);
  EXPECT_FALSE(explain(turn).explanation.ways[std::to_underlying(Way::decode)]);
}

TEST_F(Ways, FetchesThatFailAreGivenUpAndLaterTriedAgain) {
  router.set_settings({.prefill_on_decode = false, .hold = false});
  put(kDecode, 1, history);
  int tries = 0;
  for (; tries < 10 && explain(turn).way == Way::fetch; ++tries) {
    route(turn)->decision.prefill_booking.complete(now += 400ms, 0);
    now += 3s;
  }
  EXPECT_EQ(tries, 3);
  EXPECT_EQ(router.status(kPrefill)[0].trust, 1);
  now += 5min;
  EXPECT_EQ(explain(turn).way, Way::fetch);
}

TEST_F(Ways, AFetchThatIsSlowerThanComputingIsLearnedAndGivenUp) {
  router.set_settings({.prefill_on_decode = false, .hold = false});
  put(kDecode, 1, history);
  for (TokenId i = 0; i < 40; ++i) {
    route(count_from(1'000'000 * (i + 1), 2000 + 100 * i))
        ->decision.prefill_booking.complete(now += 120ms + 5ms * i, 0);
    now += 3s;
    auto next = route(turn);
    const bool fetches = next->way == Way::fetch;
    next->decision.prefill_booking.complete(now += fetches ? 1600ms : 445ms, fetches ? 8000 : 0);
    now += 3s;
  }
  EXPECT_EQ(explain(turn).way, Way::prefill);
}

TEST_F(Ways, ABothWorkerIsADecodeLegIfItCanBe) {
  router.set_down(kDecode);
  for (const bool can : {false, true}) {
    WorkerSpec both = spec(Role::both, 1);
    both.takes_handoffs = can;
    router.set_up(kSpare, both);
    put(kPrefill, 2, history);
    const Route chosen = explain(turn);
    EXPECT_EQ(chosen.prefill.worker, can ? kPrefill : kSpare);
    EXPECT_EQ(chosen.decode.has_value(), can);
  }
}

TEST_F(Ways, DynamosRuleIsAThreshold) {
  put(kDecode, 1, history);
  router.set_settings({.policy = Policy::dynamo});
  EXPECT_EQ(explain(turn).way, Way::prefill);
  router.set_settings({.policy = Policy::dynamo, .dynamo = {.conditional = true}});
  EXPECT_EQ(explain(history + count_from(7, 2047)).way, Way::decode);
  EXPECT_EQ(explain(history + count_from(7, 2048)).way, Way::prefill);
  EXPECT_EQ(explain(count_from(1, 400) + count_from(7, 1000)).way, Way::prefill);
}

}  // namespace
}  // namespace baton::routing
