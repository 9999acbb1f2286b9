// Replay is in virtual time, so these figures do not depend on the machine.

#include <numeric>

#include <gtest/gtest.h>

#include "baton/replay/simulation.h"

#include "support/shared_data.h"

namespace baton::replay {
namespace {

using routing::Policy;

Scenario with_dynamo(Scenario scenario, routing::DynamoSettings settings) {
  scenario.routing = {.policy = Policy::dynamo, .dynamo = settings};
  return scenario;
}

Trace cold_prompts(std::size_t count, std::size_t tokens, double gap_seconds) {
  Trace trace{.block_size = 512};
  for (std::size_t i = 0; i < count; ++i) {
    Turn turn{gap_seconds * static_cast<double>(i), tokens, 10};
    for (std::size_t block = 0; block < tokens / trace.block_size; ++block)
      turn.blocks.push_back(i * 1000 + block);
    trace.conversations.push_back({.turns = {turn}});
  }
  return trace;
}

TEST(Replay, ALonePromptTakesWhatTheTimingModelSays) {
  const Report report = simulate(cold_prompts(20, 24'000, 60), {});
  EXPECT_NEAR(report.ttft.p99, 0.01 + 2 * (1 + 24'000 / 131'072.0), 1e-6);
  EXPECT_NEAR(report.ttft.mean, report.ttft.p99, 1e-6);
}

TEST(Replay, HoldingKeepsABusyEnginesBatchesFull) {
  // Alone, a prompt would spend most of its time on the step's overhead.
  const Trace trace = cold_prompts(4000, 100, 0.01);
  Scenario scenario{
      .prefill_ranks = 1, .timing = {.prefill_overhead_seconds = 0.05}, .chunk_tokens = 4096};
  const Report held = simulate(trace, scenario);
  scenario.routing.hold = false;
  EXPECT_LT(held.ttft.mean, 1.25 * simulate(trace, scenario).ttft.mean);
}

TEST(Replay, APromptThatNoDecodeRankHoldsIsRejected) {
  EXPECT_EQ(simulate(cold_prompts(3, 5000, 1), {.decode_tokens = 4000}).rejected, 3U);
}

TEST(Replay, APrefillOnDecodePausesTheRepliesThere) {
  // A long reply runs on the only decode rank when the next turn of its prompt comes.
  Trace trace = cold_prompts(2, 51'200, 10);
  trace.conversations[0].turns[0].output_tokens = 1001;
  Turn& next = trace.conversations[1].turns[0];
  next = {10, 51'300, 1, trace.conversations[0].turns[0].blocks};
  const Report report = simulate(trace, {.prefill_ranks = 1,
                                         .decode_ranks = 1,
                                         .cache_tokens = 1000,
                                         .decode_tokens = 200'000,
                                         .prefill_on_decode = true});
  EXPECT_EQ(report.ways[std::to_underlying(routing::Way::decode)], 1U);
  const double pause = 0.01 + 100.0 / 12'000 * (1 + 102'500 / 131'072.0);
  EXPECT_NEAR(report.token_gap.mean, 0.02 + pause / 1000, 1e-8);
}

// Questions about `count` documents, which together nearly fill the fleet's caches.
Trace shared_documents(std::size_t count, std::size_t blocks, double gap_seconds) {
  Trace trace = cold_prompts(3000, blocks * 512 + 400, gap_seconds);
  for (std::size_t i = 0; i < trace.conversations.size(); ++i) {
    std::vector<std::uint64_t>& ids = trace.conversations[i].turns[0].blocks;
    std::iota(ids.begin(), ids.end(), routing::chain_hash(i, 0) % count * 1000);
  }
  return trace;
}

TEST(Replay, LongSharedDocumentsAreNotCopiedUntilTheyEvictEachOther) {
  const Trace trace = shared_documents(32, 100, 0.5);
  const Scenario scenario{.cache_tokens = 300'000};
  EXPECT_LT(simulate(trace, scenario).ttft.mean,
            1.15 * simulate(trace, with_dynamo(scenario, {64, true})).ttft.mean);
}

class SharedTraces : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "the shared traces are not here";
  }

  Trace load(std::string_view name) const { return value_or_throw(Trace::load(folder / name)); }

  std::filesystem::path folder = test::shared_data("traces");
};

TEST_F(SharedTraces, TheBaselinesLandNearTheDesignsFigures) {
  const Trace trace = load("mooncake_conversation.jsonl.gz");
  const Scenario scenario{.speed = 2};
  EXPECT_NEAR(simulate(trace, with_dynamo(scenario, {})).ttft.mean, 2.40, 0.1);
  EXPECT_NEAR(simulate(trace, with_dynamo(scenario, {4})).ttft.mean, 1.82, 0.1);
  EXPECT_NEAR(simulate(trace, with_dynamo(scenario, {4, true, true})).ttft.mean, 1.37, 0.1);
  EXPECT_NEAR(simulate(trace, {.routing = {Policy::cache_aware}, .speed = 2}).ttft.mean, 2.56, 0.4);
}

TEST_F(SharedTraces, AnIdleFleetKeepsItsHits) {
  const Report report = simulate(load("mooncake_conversation.jsonl.gz"), {.speed = 0.01});
  EXPECT_GT(report.hit_rate, 0.25);
}

// Each Dynamo here is its best for the case. `./dev bench routing` tries them all.
TEST_F(SharedTraces, PredictiveMatchesATunedDynamo) {
  const auto ratio = [](const Trace& trace, const Scenario& scenario,
                        routing::DynamoSettings dynamo) {
    const Report ours = simulate(trace, scenario);
    EXPECT_EQ(ours.rejected, 0U);
    return ours.ttft.mean / simulate(trace, with_dynamo(scenario, dynamo)).ttft.mean;
  };
  const Trace chat = load("mooncake_conversation.jsonl.gz");
  EXPECT_LT(ratio(chat, {.speed = 2}, {}), 0.6);
  EXPECT_LT(ratio(chat, {.speed = 2}, {4, true, true}), 1.03);
  EXPECT_LT(ratio(chat, {.speed = 1.5, .slow_ranks = 4}, {4, false, true}), 0.95);
  EXPECT_LT(ratio(load("weka_coding_a.jsonl.gz"), {.prefill_ranks = 2}, {2, false, true}), 1.03);
}

TEST_F(SharedTraces, TurnsServedWhereTheirHistoryIsNeedFewerRanks) {
  const Trace coding = load("weka_coding_a.jsonl.gz");
  const Trace chat = load("mooncake_conversation.jsonl.gz");
  const auto mean = [](const Trace& trace, const Scenario& scenario) {
    const Report report = simulate(trace, scenario);
    EXPECT_EQ(report.rejected, 0U);
    EXPECT_LT(report.token_gap.mean, 1.05 * scenario.timing.decode_step_seconds);
    return report.ttft.mean;
  };
  EXPECT_LT(mean(coding, {.prefill_ranks = 4, .prefill_on_decode = true}), 1.3);
  EXPECT_LT(mean(coding, {.prefill_ranks = 2, .prefill_on_decode = true}), 1.7);
  EXPECT_LT(mean(coding, {.prefill_ranks = 4, .decode_ranks = 2, .prefill_on_decode = true}), 4.5);
  EXPECT_LT(mean(coding, {.prefill_ranks = 4, .fetch_seconds_per_token = 6e-6}), 1.7);
  EXPECT_LT(mean(chat, {.speed = 2, .prefill_on_decode = true}), 1.15);
  // However long the wait for prefill, the replies keep their pace.
  EXPECT_GT(
      mean(chat, {.prefill_ranks = 4, .decode_ranks = 2, .speed = 2, .prefill_on_decode = true}),
      10);
}

TEST_F(SharedTraces, PredictiveCopesWithSmallCachesAndSlowTransfers) {
  const Trace chat = load("mooncake_conversation.jsonl.gz");
  for (const Scenario& scenario : {Scenario{.cache_tokens = 200'000, .speed = 1.5},
                                   Scenario{.speed = 2, .transfer_seconds_per_token = 6e-6}}) {
    EXPECT_LT(simulate(chat, scenario).ttft.mean,
              1.1 * simulate(chat, with_dynamo(scenario, {4, true, true})).ttft.mean);
  }
}

}  // namespace
}  // namespace baton::replay
