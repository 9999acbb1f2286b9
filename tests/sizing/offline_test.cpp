#include "baton/sizing/offline.h"

#include <gtest/gtest.h>

#include "dynamo_scaler.h"
#include "traffic.h"

namespace baton::sizing {
namespace {

TEST(SmallestFleet, HasAsFewRanksAsAnyThatMeetsTheTargets) {
  const replay::Trace trace = cold_trace({5}, 100);
  replay::Scenario scenario{.decode_tokens = 60'000, .first_token_target = 2};
  std::size_t fewest = SIZE_MAX;
  for (std::size_t prefill = 1; prefill <= 8; ++prefill) {
    for (std::size_t decode = 1; decode <= 6; ++decode) {
      scenario.set_ranks({prefill, decode});
      if (replay::simulate(trace, scenario).within_targets >= Targets::kShare)
        fewest = std::min(fewest, prefill + decode);
    }
  }
  for (const Counts& start : {Counts{1, 1}, Counts{20, 20}}) {
    scenario.set_ranks(start);
    const replay::Run run = smallest_fleet(trace, scenario);
    EXPECT_EQ(run.scenario.prefill_ranks + run.scenario.decode_ranks, fewest);
    EXPECT_GE(run.report.within_targets, Targets::kShare);
  }
}

TEST(SmallestFleet, IsModestWhenNoneMeetsTheTargets) {
  const replay::Run run = smallest_fleet(cold_trace({5}, 40), {.first_token_target = 0.1});
  EXPECT_EQ(run.report.within_targets, 0);
  EXPECT_GE(run.scenario.prefill_ranks, 4);
  EXPECT_LE(run.scenario.prefill_ranks, 10);
}

TEST(FollowingTheAdvice, RisesAndFallsWithTheLoad) {
  const replay::Trace trace =
      cold_trace({1, 1, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4, 4, 3, 2, 1, 1, 1, 1, 1}, 120);
  const replay::Run run =
      follow_scaler(trace, {.prefill_ranks = 2, .decode_ranks = 1, .first_token_target = 3}, {});
  EXPECT_GE(run.report.within_targets, Targets::kShare);
  std::vector<std::size_t> sizes;
  for (const auto& change : run.report.scaling->changes) sizes.push_back(change.ranks.prefill);
  const auto peak = std::ranges::max_element(sizes);
  EXPECT_GE(*peak, 4);
  EXPECT_LE(sizes.back(), 2);
  EXPECT_TRUE(std::is_sorted(sizes.begin(), peak));
  EXPECT_TRUE(std::is_sorted(peak, sizes.end(), std::greater()));
}

// Orders `wanted` at 10 s, and notes the prefill ranks that are up at each decision.
struct FixedScaler final : replay::Scaler {
  Counts decide(const replay::FleetView& fleet, TimePoint /*now*/) override {
    up.push_back(fleet.survey.roles.prefill.ranks);
    return wanted;
  }
  Duration interval() const override { return std::chrono::seconds(10); }

  Counts wanted;
  std::vector<std::size_t> up;
};

TEST(RankHours, CountRanksThatStartAndRanksThatFinishTheirRequests) {
  // Each decode rank has a reply that ends at about 40 s, and the last request comes at 55 s.
  replay::Trace trace{.block_size = kTestBlock};
  for (const double time : {0, 0, 55})
    trace.conversations.push_back({.turns = {{time, 100, 2000}}});
  FixedScaler scaler;
  scaler.wanted = {2, 1};
  const replay::Report report = replay::simulate(
      trace, {.prefill_ranks = 1, .decode_ranks = 2, .startup_seconds = 25}, {.scaler = &scaler});
  EXPECT_EQ(scaler.up, (std::vector<std::size_t>{1, 1, 1, 2, 2}));
  EXPECT_NEAR(3600 * report.scaling->rank_hours, 55 + 45 + 55 + 40, 0.1);
}

TEST(DynamosRule, MovesByOneAtItsThresholds) {
  const auto decide = [](ScalingRule rule, std::size_t queued, std::size_t kv_tokens,
                         std::size_t starting) {
    replay::FleetView fleet{.ranks = {{Role::prefill, 0},
                                      {Role::prefill, queued},
                                      {Role::decode, 0, 0, 100},
                                      {Role::decode, 0, kv_tokens, 100}},
                            .ordered = {2 + starting, 2}};
    fleet.survey.roles.prefill.ranks = fleet.survey.roles.decode.ranks = 2;
    return DynamoScaler({rule, 1000}, {1, 1}).decide(fleet, {});
  };
  EXPECT_EQ(decide(ScalingRule::dynamo, 1000, 101, 0), (Counts{3, 3}));
  EXPECT_EQ(decide(ScalingRule::dynamo, 999, 100, 0), (Counts{2, 2}));
  EXPECT_EQ(decide(ScalingRule::dynamo, 100, 60, 0), (Counts{2, 2}));
  EXPECT_EQ(decide(ScalingRule::dynamo, 99, 59, 0), (Counts{1, 1}));
  EXPECT_EQ(decide(ScalingRule::dynamo, 1000, 60, 1), (Counts{3, 2}));
  EXPECT_EQ(decide(ScalingRule::dynamo_eager, 1000, 60, 1), (Counts{4, 2}));
}

}  // namespace
}  // namespace baton::sizing
