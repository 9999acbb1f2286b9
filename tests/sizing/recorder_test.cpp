#include "baton/sizing/recorder.h"

#include <csignal>
#include <thread>

#include <gtest/gtest.h>
#include <sys/resource.h>

#include "baton/base/file.h"
#include "baton/base/scope_exit.h"
#include "baton/replay/recording.h"
#include "baton/replay/simulation.h"

#include "inbox.h"
#include "recording_writer.h"
#include "support/temp_dir.h"
#include "traffic.h"

namespace baton::sizing {
namespace {

namespace fs = std::filesystem;

class Recording : public testing::Test {
 protected:
  // Each request arrives 10 s after the one before.
  Served next(std::uint64_t owner, std::size_t blocks) {
    return request_of(owner, blocks, now += std::chrono::seconds(10));
  }
  void record(const std::vector<Served>& requests) {
    const auto recorder = value_or_throw(Recorder::open(settings));
    for (const Served& request : requests) recorder->note("m", request);
  }
  replay::Trace load() const { return value_or_throw(replay::Trace::load(settings.folder)); }
  static const replay::Turn& turn(const replay::Trace& trace, std::size_t number) {
    return trace.conversations.at(number).turns.at(0);
  }
  std::uintmax_t bytes() const {
    std::uintmax_t sum = 0;
    for (const fs::path& file : replay::recording_files(settings.folder))
      sum += fs::file_size(file);
    return sum;
  }

  test::TempDir temp;
  RecordSettings settings{temp.path() / "new" / "traffic"};
  TimePoint now = Clock::now();
};

TEST_F(Recording, KeepsTimesLengthsAndSharedPrefixes) {
  const std::vector requests{next(1, 4), next(2, 4), next(1, 6)};
  record({requests[2], requests[0], requests[1]});  // as they end

  const replay::Trace trace = load();
  ASSERT_EQ(trace.conversations.size(), 3);
  EXPECT_NEAR(turn(trace, 2).delay, 20, 1e-3);
  EXPECT_EQ(turn(trace, 2).prompt_tokens, 6 * kTestBlock + 1);
  EXPECT_EQ(turn(trace, 2).output_tokens, 50);
  EXPECT_EQ(routing::common_blocks(turn(trace, 0).blocks, turn(trace, 2).blocks), 4);
  EXPECT_EQ(routing::common_blocks(turn(trace, 0).blocks, turn(trace, 1).blocks), 0);
}

TEST_F(Recording, HoldsNoHashThatAGuessOrAnotherRunWouldGive) {
  const Served first = next(1, 4);
  record({first});
  record({next(1, 4)});

  const replay::Trace trace = load();
  ASSERT_EQ(trace.conversations.size(), 2);
  for (std::size_t block = 0; block < 4; ++block) {
    EXPECT_NE(turn(trace, 0).blocks[block], turn(trace, 1).blocks[block]);
    EXPECT_NE(turn(trace, 0).blocks[block], first.prompt->hashes(kTestBlock)[block]);
  }
}

TEST_F(Recording, IsPrivate) {
  record({next(1, 4)});
  EXPECT_EQ(fs::status(settings.folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(replay::recording_files(settings.folder).at(0)).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Recording, GrowsWithAConversationAndNotWithItsSquare) {
  std::vector<Served> turns;
  for (std::size_t number = 1; number <= 100; ++number) turns.push_back(next(1, 20 * number));
  record(turns);
  EXPECT_LT(bytes(), 2000 * 16 + 100 * 200);
  EXPECT_EQ(turn(load(), 99).blocks.size(), 2000);
}

TEST_F(Recording, StaysWithinItsBytesAndKeepsTheNewest) {
  settings.max_bytes = RecordSettings::kLeastBytes;
  fs::create_directories(settings.folder);
  const fs::path foreign = temp.write("new/traffic/traffic-notes.jsonl", "the operator's own");
  for (std::size_t run = 0; run < 2; ++run) {
    RecordingWriter writer(settings);
    for (std::size_t i = 0; i < 300; ++i) {
      ASSERT_TRUE(writer.write("m", next(i / 4, 20 + i % 4), static_cast<double>(1000 * run + i)));
      ASSERT_LE(bytes(), settings.max_bytes);
    }
  }
  EXPECT_GT(bytes(), settings.max_bytes / 2);
  EXPECT_TRUE(fs::exists(foreign));
  const replay::Trace trace = load();
  EXPECT_LT(trace.conversations.size(), 600);
  EXPECT_EQ(trace.conversations.back().turns[0].blocks.size(), 23);
  for (const fs::path& file : replay::recording_files(settings.folder))
    EXPECT_TRUE(replay::Trace::load(file)) << file;
}

TEST_F(Recording, CountsARequestThatIsTooLargeForTheFolder) {
  settings.max_bytes = RecordSettings::kLeastBytes;
  const auto recorder = value_or_throw(Recorder::open(settings));
  recorder->note("m", next(1, 4000));
  recorder->note("m", next(2, 4));
  while (recorder->totals().written == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_EQ(recorder->totals().failed, 1);
  EXPECT_EQ(load().conversations.size(), 1);
}

TEST_F(Recording, GoesOnInANewFileAfterTheDiskWasFull) {
  RecordingWriter writer(settings);
  ASSERT_TRUE(writer.write("m", next(1, 4), 1));
  {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const ScopeExit restore([&] {
      setrlimit(RLIMIT_FSIZE, &usual);
      std::signal(SIGXFSZ, handler);
    });
    const rlimit tight{bytes() + 100, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    EXPECT_EQ(writer.write("m", next(1, 40), 2).error().message, "File too large");
    EXPECT_FALSE(writer.write("m", next(1, 41), 3));
  }
  ASSERT_TRUE(writer.write("m", next(1, 42), 4));

  EXPECT_EQ(replay::recording_files(settings.folder).size(), 2);
  const replay::Trace trace = load();
  ASSERT_EQ(trace.conversations.size(), 2);
  EXPECT_EQ(routing::common_blocks(turn(trace, 0).blocks, turn(trace, 1).blocks), 4);
}

TEST_F(Recording, NamesAFolderThatCannotBeUsed) {
  settings.folder = temp.write("file", "") / "traffic";
  EXPECT_EQ(Recorder::open(settings).error().message,
            fmt::format("cannot record to {}: Not a directory", settings.folder.string()));
}

TEST_F(Recording, ReplaysHitsThatItsRequestsDoNotExplain) {
  Served from_before = next(1, 10);
  from_before.cached_tokens = 8 * kTestBlock;
  Served unhashed = next(2, 10);
  unhashed.prompt = std::make_shared<routing::PromptBlocks>(unhashed.prompt->tokens());
  unhashed.cached_tokens = 3 * kTestBlock;
  Served cold = next(3, 4);
  cold.cached_tokens = 0;
  Served with_reply = next(3, 10);
  with_reply.cached_tokens = 6 * kTestBlock;
  record({from_before, unhashed, cold, with_reply});

  const replay::Trace trace = load();
  std::vector<std::size_t> hits;
  const auto on_end = [&](std::size_t, const Served& each) {
    hits.push_back(*each.cached_tokens / kTestBlock);
  };
  const replay::Report report = replay::simulate(trace, {}, {.on_end = on_end});
  EXPECT_EQ(hits, (std::vector<std::size_t>{8, 3, 0, 6}));
  EXPECT_DOUBLE_EQ(report.hit_rate, *trace.recorded->hit_rate);
}

TEST_F(Recording, TakesRequestsFromManyThreads) {
  {
    const auto recorder = value_or_throw(Recorder::open(settings));
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (std::uint64_t owner = 0; owner < 4; ++owner) {
      threads.emplace_back([&, owner] {
        for (std::size_t i = 0; i < 200; ++i)
          recorder->note("m", request_of(owner, 1 + i % 9, now));
      });
    }
  }
  EXPECT_EQ(load().conversations.size(), 800);
}

TEST(Inbox, DropsAndCountsWhatItHasNoRoomFor) {
  Inbox<int> inbox;
  for (std::size_t i = 0; i < Inbox<int>::kMaxItems + 3; ++i) inbox.add(1, 1);
  std::size_t taken = 0;
  inbox.take_all([&](int) { ++taken; });
  EXPECT_EQ(taken, Inbox<int>::kMaxItems);
  EXPECT_EQ(inbox.dropped(), 3);

  inbox.add(1, Inbox<int>::kMaxTokens);
  inbox.add(1, 1);
  EXPECT_EQ(inbox.dropped(), 4);
}

}  // namespace
}  // namespace baton::sizing
