#include "baton/replay/recording.h"

#include <gtest/gtest.h>

#include "baton/base/file.h"
#include "baton/replay/simulation.h"

#include "support/temp_dir.h"

namespace baton::replay {
namespace {

class Recordings : public testing::Test {
 protected:
  Result<Trace> load(std::string_view text, const std::optional<std::string>& model = "qwen3") {
    return Trace::load(folder.write("file", text), model);
  }
  std::string error_of(std::string_view text, const std::optional<std::string>& model = "qwen3") {
    const Result<Trace> trace = load(text, model);
    return trace ? "none" : trace.error().message.substr(trace.error().message.find("file: ") + 6);
  }
  static std::string line(double time, std::string_view more) {
    return fmt::format(R"({{"time":{},"model":"qwen3","output_tokens":1,{}}})", time, more) + "\n";
  }

  test::TempDir folder;
  // Recordings outlive releases, so this file must stay readable as it is.
  const std::string version_1 =
      value_or_throw(read_file(BATON_SOURCE_DIR "/tests/replay/recording-v1.jsonl"));
};

TEST_F(Recordings, ReadsVersion1) {
  const Trace trace = value_or_throw(load(version_1));
  ASSERT_EQ(trace.conversations.size(), 4);
  const auto turn = [&](std::size_t number) { return trace.conversations[number].turns.at(0); };
  EXPECT_EQ(trace.block_size, 16);
  EXPECT_EQ(turn(0).blocks, (std::vector<std::uint64_t>{0x9c1f03b27a6de841, 0x05e7c2d9b8316f4a}));
  EXPECT_EQ(turn(1).delay, 5.5);
  EXPECT_TRUE(turn(2).blocks.empty());
  EXPECT_EQ(turn(3).blocks.size(), 5);
  EXPECT_EQ(turn(3).output_tokens, (400 + 12 + 30) / 3);  // it failed
  EXPECT_DOUBLE_EQ(*trace.recorded->first_token, 0.04);
  EXPECT_DOUBLE_EQ(*trace.recorded->hit_rate, 32.0 / 110);
}

TEST_F(Recordings, NeedsAChoiceAmongModels) {
  EXPECT_EQ(error_of(version_1, {}),
            "it has several models, so choose one with --model: llama, qwen3");
  EXPECT_EQ(error_of(version_1, "gpt"),
            "it has no request for the model 'gpt', only for: llama, qwen3");
  EXPECT_EQ(load(version_1, "llama")->conversations.size(), 1);
}

TEST_F(Recordings, RefusesANewerVersionByName) {
  EXPECT_EQ(error_of("{\"baton_recording\":2}\nanything"),
            "line 1: this recording has format version 2, and this baton reads up to version 1");
}

TEST_F(Recordings, SkipsACutLastLineButNoOther) {
  const std::size_t last_line = version_1.rfind('\n', version_1.size() - 2) + 1;
  for (std::size_t size = last_line; size < version_1.size() - 1; ++size)
    ASSERT_EQ(value_or_throw(load(version_1.substr(0, size))).conversations.size(), 3) << size;
  EXPECT_TRUE(
      error_of(version_1.substr(0, last_line + 9) + "\n").starts_with("line 6: each line must be"));
}

TEST_F(Recordings, NamesWhatIsWrongWithBlocks) {
  const auto with = [&](std::string_view fields) {
    return error_of(recording_header() +
                    line(1, fmt::format(R"("prompt_tokens":20,"block_size":16,{})", fields)));
  };
  EXPECT_EQ(with(R"("blocks":"abc")"), "line 2: 'blocks' must have 16 hex digits for each block");
  EXPECT_EQ(with(R"("parent":"0000000000000001")"),
            "line 2: 'parent' is on no earlier line of this file");
  EXPECT_EQ(with(R"("blocks":"")"),
            "line 2: 'blocks' and its parent make 0 blocks, but the prompt has 1");
}

TEST_F(Recordings, ReadsAFolderWithEmptyFilesLullsAndSeveralBlockSizes) {
  folder.write(
      recording_file_name(0, "a", 0),
      recording_header() +
          line(
              1,
              R"("prompt_tokens":33,"block_size":16,"blocks":"00000000000000010000000000000002")"));
  folder.write(recording_file_name(1, "b", 0), "");
  folder.write(recording_file_name(2, "c", 0), "{\"baton_rec");
  folder.write(recording_file_name(3, "d", 0),
               recording_header() +
                   line(1e8, R"("prompt_tokens":33,"block_size":32,"blocks":"0000000000000003")"));
  const Trace trace = value_or_throw(Trace::load(folder.path()));
  EXPECT_EQ(trace.block_size, 32);
  EXPECT_EQ(trace.conversations.at(0).turns[0].blocks, std::vector<std::uint64_t>{2});
  EXPECT_EQ(trace.conversations.at(1).turns[0].delay, 600);
}

TEST(EarlierPrompts, AreCachedAsFarAsTheFleetHasRoom) {
  Trace trace{.block_size = 100};
  for (std::uint64_t owner = 0; owner < 8; ++owner)
    trace.earlier_prompts.push_back({10 * owner, 10 * owner + 1});
  // The newest come back first, so that a miss evicts none that is still to come.
  for (std::size_t i = 0; i < 8; ++i)
    trace.conversations.push_back(
        {.turns = {{static_cast<double>(i), 201, 1, trace.earlier_prompts[7 - i]}}});
  const auto hit_rate = [&](std::size_t ranks) {
    return simulate(trace, {.prefill_ranks = ranks, .cache_tokens = 400}).hit_rate;
  };
  EXPECT_NEAR(hit_rate(4), 1, 0.01);
  EXPECT_NEAR(hit_rate(2), 0.5, 0.01);
}

}  // namespace
}  // namespace baton::replay
