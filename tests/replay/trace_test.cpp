#include "baton/replay/trace.h"

#include <set>

#include <gtest/gtest.h>
#include <zlib.h>

#include "baton/base/file.h"

#include "support/temp_dir.h"

namespace baton::replay {
namespace {

using Ids = std::vector<std::uint64_t>;

std::string request(double milliseconds, int tokens = 600, std::string_view ids = "1, 2") {
  return fmt::format(
      R"({{"timestamp": {}, "input_length": {}, "output_length": 7, "hash_ids": [{}]}})",
      milliseconds, tokens, ids);
}

std::string turn(double think_time, int tokens = 130, std::string_view ids = "1, 2") {
  return fmt::format(R"({{"think_time": {}, "in": {}, "out": 9, "hash_ids": [{}]}})", think_time,
                     tokens, ids);
}

std::string conversation(std::string_view turns, std::string_view fields = R"("block_size": 64)") {
  return fmt::format(R"({{"id": "c", {}, "requests": [{}]}})", fields, turns) + '\n';
}

std::vector<double> delays(const Trace& trace) {
  std::vector<double> all;
  for (const Conversation& each : trace.conversations) {
    for (const Turn& step : each.turns) all.push_back(step.delay);
  }
  return all;
}

class TraceTest : public testing::Test {
 protected:
  Trace load(std::string_view bytes) const {
    return value_or_throw(Trace::load(folder.write("trace", bytes)));
  }

  // What follows the file's name.
  static std::string error_at(const std::filesystem::path& path) {
    const Result<Trace> trace = Trace::load(path);
    if (trace) return "no error";
    const std::string name = path.string() + ": ";
    EXPECT_TRUE(trace.error().message.starts_with(name)) << trace.error().message;
    return trace.error().message.substr(name.size());
  }

  std::string error_of(std::string_view bytes) const {
    return error_at(folder.write("trace", bytes));
  }

  std::string gzipped(std::string_view text) const {
    const std::filesystem::path path = folder.path() / "packed";
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(text.data(), 1, text.size(), file);
    gzclose(file);
    return value_or_throw(read_file(path));
  }

  test::TempDir folder;
};

TEST_F(TraceTest, AMooncakeRequestKeepsItsWholeBlocks) {
  const Trace trace = load(request(0, 1100, "5, 6, 7") + '\n' + request(1500, 1024, "5, 8") + '\n' +
                           request(2000, 100, "9"));
  EXPECT_EQ(trace.block_size, 512U);
  ASSERT_EQ(delays(trace), (std::vector{0.0, 1.5, 2.0}));
  ASSERT_EQ(trace.conversations.size(), 3U);
  EXPECT_TRUE(trace.conversations[0].has_start);
  const Turn& first = trace.conversations[0].turns[0];
  EXPECT_EQ(first.prompt_tokens, 1100U);
  EXPECT_EQ(first.output_tokens, 7U);
  EXPECT_EQ(first.blocks, (Ids{5, 6}));
  EXPECT_EQ(trace.conversations[1].turns[0].blocks, (Ids{5, 8}));
  EXPECT_EQ(trace.conversations[2].turns[0].blocks, Ids{});
}

TEST_F(TraceTest, ArrivalsAreSortedAndCountedFromTheFirst) {
  constexpr double kEpoch = 1.7e12;
  const Trace trace = load(request(kEpoch + 500, 512, "3") + '\n' + request(kEpoch, 512, "2") +
                           '\n' + request(kEpoch + 500, 512, "1"));
  EXPECT_EQ(delays(trace), (std::vector{0.0, 0.5, 0.5}));
  Ids order;
  for (const Conversation& each : trace.conversations) order.push_back(each.turns[0].blocks[0]);
  EXPECT_EQ(order, (Ids{2, 3, 1}));
}

TEST_F(TraceTest, AnIdMayBeAHashWithOrWithoutASign) {
  const Trace trace = load(request(0, 1024, "-1, 18446744073709551614"));
  EXPECT_EQ(trace.conversations[0].turns[0].blocks, (Ids{UINT64_MAX, UINT64_MAX - 1}));
}

TEST_F(TraceTest, AWekaTurnWaitsItsOwnThinkTime) {
  const Trace trace = load(conversation(turn(5) + ',' + turn(12.5) + ',' + turn(3000) + ',' +
                                        turn(-1) + R"(, {"in": 1, "out": 0, "hash_ids": []})"));
  EXPECT_EQ(trace.block_size, 64U);
  ASSERT_EQ(trace.conversations.size(), 1U);
  EXPECT_FALSE(trace.conversations[0].has_start);
  EXPECT_EQ(delays(trace), (std::vector<double>{0, 12.5, 60, 0, 0}));
  EXPECT_EQ(trace.conversations[0].turns[0].prompt_tokens, 130U);
  EXPECT_EQ(trace.conversations[0].turns[0].output_tokens, 9U);
}

TEST_F(TraceTest, WekaIdsBelongToTheirLineUnlessTheyAreGlobal) {
  const auto distinct_blocks = [this](std::string_view scope) {
    const std::string line =
        conversation(turn(0, 128, "1, 2") + ',' + turn(1, 128, "1, 3"),
                     fmt::format(R"("block_size": 64, "hash_id_scope": "{}")", scope));
    std::set<std::uint64_t> blocks;
    const Trace trace = load(line + line);
    for (const Conversation& each : trace.conversations) {
      for (const Turn& step : each.turns) blocks.insert(step.blocks.begin(), step.blocks.end());
    }
    return blocks.size();
  };
  EXPECT_EQ(distinct_blocks("local"), 6U);
  EXPECT_EQ(distinct_blocks("global"), 3U);
}

TEST_F(TraceTest, LongWekaPromptsAreLeftOutAndCounted) {
  constexpr std::string_view kFields = R"("block_size": 65536)";
  const std::string too_long = turn(1, 262'145, "1, 2, 3, 4");
  const std::string longest = turn(2, 262'144, "1, 2, 3, 4");
  const Trace trace = load(conversation(too_long + ',' + longest + ',' + longest, kFields) +
                           conversation(too_long, kFields));
  EXPECT_EQ(trace.left_out, 2U);
  EXPECT_EQ(trace.conversations.size(), 1U);
  EXPECT_EQ(delays(trace), (std::vector<double>{0, 2}));
  EXPECT_EQ(error_of(conversation(too_long, kFields)),
            "every prompt is over 262144 tokens, so none is left");
}

TEST_F(TraceTest, ANestedConversationIsOneOfItsOwn) {
  const std::string nested = fmt::format(R"({{"requests": [{}, {}]}})", turn(1), turn(2));
  const Trace trace = load(conversation(turn(0) + ',' + nested + ',' + turn(3)));
  ASSERT_EQ(trace.conversations.size(), 2U);
  EXPECT_EQ(delays(trace), (std::vector<double>{0, 2, 0, 3}));
  EXPECT_EQ(trace.conversations[0].turns[0].blocks, trace.conversations[1].turns[0].blocks);
}

TEST_F(TraceTest, ReadsFilesAsPeopleSaveThem) {
  const std::string first = request(0);
  const std::string second = request(250);
  const std::string plain = first + '\n' + second + '\n';
  const std::vector<std::string> files{
      "\xEF\xBB\xBF" + first + "\r\n" + second + "\r\n",
      "\xEF\xBB\xBF\n" + first + "\n \t\r\n\n" + second + "\n\n",
      first + '\n' + second,
      std::string(200'000, ' ') + plain,  // a line of several reads
      gzipped(plain),
      gzipped(first + '\n') + gzipped(second),
  };
  for (const std::string& file : files) EXPECT_EQ(delays(load(file)), (std::vector{0.0, 0.25}));
}

TEST_F(TraceTest, ABrokenGzipIsNotAShorterTrace) {
  const std::string whole = gzipped(request(0) + '\n' + request(1) + '\n');
  // A newer zlib takes fewer than four bytes for plain text.
  for (std::size_t size = 4; size < whole.size(); ++size) {
    EXPECT_TRUE(error_of(whole.substr(0, size)).ends_with("the gzip data is cut short")) << size;
  }
  std::string damaged = whole;
  damaged[damaged.size() - 6] ^= 1;  // in the checksum
  EXPECT_TRUE(error_of(damaged).ends_with("the gzip data is damaged"));
}

TEST_F(TraceTest, NamesAFileThatHoldsNoTrace) {
  EXPECT_EQ(error_at(folder.path() / "absent"), "No such file or directory");
  EXPECT_EQ(error_at(folder.path()),
            "this folder has no recordings, which are named traffic-*.jsonl");
  EXPECT_EQ(error_of(""), "the trace has no requests");
  EXPECT_EQ(error_of("\n\r\n"), "the trace has no requests");
  EXPECT_EQ(error_of(conversation("")), "the trace has no requests");
}

TEST_F(TraceTest, NamesTheLineAndTheCause) {
  const std::string mooncake = request(0) + "\n\n";
  const std::string weka = conversation(turn(0)) + '\n';
  const std::vector<std::pair<std::string, std::string>> cases{
      {mooncake + R"({"timestamp": 1, "inp)", "invalid JSON"},
      {mooncake + "{", "each line must be one whole JSON object"},
      {mooncake + "[1]", "each line must be one whole JSON object"},
      {mooncake + R"({"prompt": "hi"})", "neither a Mooncake request"},
      {mooncake + R"({"input_length": 1})", "'timestamp' is required"},
      {mooncake + R"({"timestamp": 1, "input_length": 1})", "'output_length' is required"},
      {mooncake + R"({"timestamp": 1, "input_length": 1, "output_length": 1})",
       "'hash_ids' is required"},
      {mooncake + R"({"timestamp": 1, "input_length": 1, "output_length": 1e15})",
       "'output_length' must be an integer from 0 to 16777216"},
      {mooncake + request(-1), "'timestamp' must be a number from 0"},
      {mooncake + request(1.7e12), "over 31 days from another"},
      {mooncake + request(1, 0), "'input_length' must be an integer from 1 to 16777216"},
      {mooncake + request(1, 2'000'000'000), "'input_length' must be an integer"},
      {mooncake + request(1, 5000), "has 2 ids, but 5000 tokens make 9 whole blocks of 512"},
      {mooncake + request(1, 128), "has 2 ids, but 128 tokens make 0 whole blocks of 512"},
      {mooncake + request(1, 1024, R"(1, "b")"), "must hold integers, and entry 1 is not one"},
      {mooncake + weka, "cannot be mixed"},
      {weka + conversation(turn(0), R"("block_size": 65)"), "is 65, but earlier lines have 64"},
      {weka + conversation(turn(0), R"("block_size": 0)"), "'block_size' must be an integer"},
      {weka + conversation(turn(0) + R"(, {"out": 1})"), "'requests[1].in' is required"},
  };
  for (const auto& [file, cause] : cases) {
    const std::string error = error_of(file);
    EXPECT_TRUE(error.starts_with("line 3: ") && error.contains(cause)) << error << '\n' << file;
  }
}

TEST_F(TraceTest, NamesUtf16) {
  EXPECT_TRUE(error_of(std::string_view("\xFF\xFE{\0}\0", 6)).ends_with("save it as UTF-8"));
}

}  // namespace
}  // namespace baton::replay
