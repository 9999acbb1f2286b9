#include "decode_model.h"
#include "routing_fixture.h"

namespace baton::routing {
namespace {

using Surveying = Routing;

TEST_F(Surveying, CountsTheWorkersThatAreUp) {
  WorkerSpec small = spec(Role::prefill, 2);
  small.capacity_tokens = 5000;
  router.set_up(kSpare, small);
  const RoleSurvey prefill = router.survey().roles.prefill;
  EXPECT_EQ(prefill.workers, 2);
  EXPECT_EQ(prefill.ranks, 6);
  EXPECT_EQ(prefill.capacity_tokens, 5000);
  EXPECT_TRUE(router.survey().can_serve);

  router.set_down(kDecode);
  EXPECT_EQ(router.survey().roles.decode.workers, 0);
  EXPECT_FALSE(router.survey().can_serve);
}

TEST_F(Surveying, LearnsTheSpeedsOfPrefillAndDecode) {
  EXPECT_FALSE(router.survey().prefill_speed);
  EXPECT_FALSE(router.survey().decode_speed);
  for (std::size_t i = 0; i < 200; ++i) {
    const std::size_t tokens = 1000 * (1 + i % 7);
    Decision decision = std::move(route(count_from(static_cast<TokenId>(i), tokens))->decision);
    decision.prefill_booking.complete(now += tokens * 200us, 0);
    decision.decode_booking.report_reply(now += 100 * (10ms + tokens * 2us),
                                         std::vector<TokenId>(101));
  }
  const Survey survey = router.survey();
  const PrefillSpeed& prefill = *survey.prefill_speed;
  EXPECT_NEAR(prefill.per_request + 4000 * (prefill.per_token + prefill.per_moved_token +
                                            2000 * prefill.per_attention_pair),
              0.8, 0.04);
  EXPECT_NEAR(survey.decode_speed->per_step, 0.01, 0.0005);
  EXPECT_NEAR(survey.decode_speed->per_running_token, 2e-6, 1e-7);
}

TEST(DecodeModel, PutsHalfOfTheGapDownToALoadThatNeverVaries) {
  DecodeModel model;
  for (int i = 0; i < 10; ++i) model.learn(1000, 4, 100);
  EXPECT_NEAR(model.speed()->per_step, 0.02, 1e-6);
  EXPECT_NEAR(model.speed()->per_running_token, 2e-5, 1e-9);
}

TEST_F(Surveying, AWorkersLossIsWhatOnlyItHoldsAndHasLatelyUsed) {
  router.set_up(kSpare, spec(Role::prefill, 1));
  const auto store = [&](WorkerId worker, std::size_t rank, const std::vector<TokenId>& tokens) {
    router.apply(worker, rank, std::vector<KvEvent>{stored(tokens)});
  };
  const auto shared = count_from(0, 10 * kBlock);
  const auto own = shared + count_from(1000, 6 * kBlock);
  store(kPrefill, 0, own);
  store(kPrefill, 1, own);  // its ranks go together
  store(kSpare, 0, shared + count_from(2000, 2 * kBlock));
  EXPECT_EQ(router.cache_losses(now), (std::vector<std::size_t>{6 * kBlock, 0, 2 * kBlock}));

  now += 5min;
  ASSERT_TRUE(route(own + count_from(0, 1)));
  EXPECT_EQ(router.cache_losses(now), (std::vector<std::size_t>{6 * kBlock, 0, kBlock}));

  router.set_down(kSpare);
  EXPECT_EQ(router.cache_losses(now), (std::vector<std::size_t>{16 * kBlock, 0, 0}));
}

TEST_F(Surveying, SamplesTheLossesOfALargeIndex) {
  router.set_up(kSpare, spec(Role::prefill, 1));
  constexpr std::size_t kPrompts = 90'000;
  for (std::uint64_t i = 0; i < kPrompts; ++i) {
    router.apply(i % 3 == 0 ? kSpare : kPrefill, 0,
                 std::vector<KvEvent>{BlocksStored{.salt = salt_hash(""), .blocks = {{i, i}}}});
  }
  const std::vector<std::size_t> losses = router.cache_losses(now);
  EXPECT_NEAR(losses[kSpare], kPrompts * kBlock / 3.0, kPrompts * kBlock / 100.0);
  EXPECT_NEAR(losses[kPrefill], kPrompts * kBlock * 2 / 3.0, kPrompts * kBlock / 100.0);
}

}  // namespace
}  // namespace baton::routing
