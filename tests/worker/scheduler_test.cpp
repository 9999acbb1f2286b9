#include "scheduler.h"

#include <map>
#include <numeric>

#include <gtest/gtest.h>

namespace baton::worker {
namespace {

using Tokens = std::vector<TokenId>;

// A `both` rank on the sim engine, with no thread and no waiting.
class SimRank : public testing::Test {
 protected:
  void submit(RequestKey key, std::size_t prompt_tokens, std::size_t max_tokens) {
    Tokens prompt(prompt_tokens);
    std::iota(prompt.begin(), prompt.end(), static_cast<TokenId>(prompt_tokens));
    scheduler.submit({key, prompt, {.max_tokens = max_tokens, .temperature = 0, .seed = 0}});
  }

  bool step() {
    scheduler.poll();
    const bool worked = scheduler.compute().has_value();
    scheduler.commit();
    for (const Update& update : scheduler.take_updates()) {
      if (update.token) outputs[update.key].push_back(*update.token);
    }
    return worked;
  }

  void run_to_end() {
    while (step()) {
    }
    const RankStats stats = scheduler.stats();
    EXPECT_EQ(stats.running + stats.waiting + stats.pages.used, 0U);
  }

  Tokens reply_to(std::size_t prompt_tokens) {
    submit(0, prompt_tokens, 8);
    run_to_end();
    return std::exchange(outputs[0], {});
  }

  Options options{.engine = EngineKind::sim,
                  .context_tokens = 512,
                  .capacity_tokens = 512,
                  .chunk_tokens = 32,
                  .sim = {.layout = "deepseek-v3.2", .layers = 2, .tp_size = 2, .pp_size = 2}};
  std::unique_ptr<Model> model = load_sim_model(options, {});
  Settings settings{options, model->facts};
  std::unique_ptr<Engine> engine = model->make_engine(settings);
  TransferEnds transfers;
  Scheduler scheduler{settings, *engine, transfers, {}};
  std::map<RequestKey, Tokens> outputs;
};

TEST_F(SimRank, ARunningReplyAdvancesInEveryStepOfALongPrefill) {
  submit(1, 10, 20);
  step();
  submit(2, 100, 20);
  for (std::size_t steps = 1; steps <= 4; ++steps) {
    step();
    EXPECT_EQ(outputs[1].size(), 1 + steps);
    EXPECT_EQ(outputs[2].size(), steps == 4 ? 1U : 0U);
  }
}

TEST_F(SimRank, ACachedPrefixIsNotComputedAgain) {
  const Tokens cold = reply_to(100);
  EXPECT_EQ(reply_to(100), cold);
  EXPECT_EQ(scheduler.stats().prompt_tokens_computed, 100U + 100 % 16);
}

TEST_F(SimRank, OneWrongBitInAnyPageChangesTheReply) {
  const Tokens right = reply_to(40);
  for (const kv::Pool& pool : engine->pools()) {
    for (const kv::Plane& plane : pool.layout().planes) {
      std::byte* base = kv::to_pointer(pool.memory().address() + plane.offset);
      const std::size_t last_of_page_1 = plane.page_stride + 16 * plane.row_bytes - 1;
      for (const std::size_t offset : {std::size_t{0}, last_of_page_1}) {
        base[offset] ^= std::byte{1};
        EXPECT_NE(reply_to(40), right) << plane.name << " at " << offset;
        base[offset] ^= std::byte{1};
      }
    }
  }
  EXPECT_EQ(reply_to(40), right);
}

TEST_F(SimRank, RequestsThatTogetherOverflowThePoolAllFinishWithNoRecomputing) {
  for (RequestKey key = 1; key <= 6; ++key) submit(key, 50 + key, 300);
  run_to_end();
  for (RequestKey key = 1; key <= 6; ++key) EXPECT_EQ(outputs[key].size(), 300U);
  EXPECT_EQ(scheduler.stats().prompt_tokens_computed, 6U * 50 + 21);
}

TEST_F(SimRank, AnAbortAtAnyStepGivesThePagesBack) {
  for (int steps = 0; steps < 8; ++steps) {
    submit(1, 100 + steps, 50);
    for (int i = 0; i < steps; ++i) step();
    scheduler.abort(1);
    EXPECT_EQ(scheduler.take_updates().back().ending->error().kind, ErrorKind::cancelled);
    EXPECT_EQ(scheduler.stats().pages.used, 0U);
  }
}

}  // namespace
}  // namespace baton::worker
