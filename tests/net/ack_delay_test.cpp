#include "baton/net/ack_delay.h"

#include <vector>

#include <gtest/gtest.h>

namespace baton::net {
namespace {

using namespace std::chrono_literals;

class AckDelayTest : public testing::Test {
 protected:
  // What a peer does once the socket delays. Its next token is on time, since all before it have
  // been acknowledged. The one after that is not.
  struct Stall {
    Duration held{};
    std::size_t frames = 1;
  };

  // The reads of one reply, counted from 1, at which delaying begins, or ends if negative.
  std::vector<int> reply(int reads, Duration gap, Stall stall) {
    AckDelay delay(trials_);
    std::vector<int> changes;
    for (int number = 1, stalled = 0; number <= reads; ++number) {
      const Stall next = number == stalled ? stall : Stall();
      const auto delays = delay.on_read(next.frames, now_ += gap + next.held);
      if (delays) changes.push_back(*delays ? number : -number);
      if (delays.value_or(false)) stalled = number + 2;
    }
    return changes;
  }

  int trials_in_an_hour(int reads, Stall stall) {
    int trials = 0;
    for (const TimePoint end = now_ + 1h; now_ < end;) {
      for (const int change : reply(reads, 20ms, stall)) trials += change > 0 ? 1 : 0;
    }
    return trials;
  }

  AckTrials trials_;
  TimePoint now_ = TimePoint() + 1h;
};

TEST_F(AckDelayTest, EachQuickReplyOfAPeerThatPassesIsDelayedAndNoSlowOne) {
  for (int round = 0; round < 3; ++round) EXPECT_EQ(reply(20, 5ms, {}), std::vector{9});
  EXPECT_TRUE(reply(1000, 50ms, {}).empty());
}

TEST_F(AckDelayTest, AStallEndsTheDelayAndThePeerIsLeftAlone) {
  for (const Stall stall : {Stall{.held = 30ms}, Stall{.frames = 6}}) {
    now_ += 1h;
    EXPECT_EQ(reply(20, 5ms, {}), std::vector{9});
    EXPECT_EQ(reply(20, 5ms, stall), (std::vector{9, -11}));
    EXPECT_TRUE(reply(20, 5ms, stall).empty());
  }
}

TEST_F(AckDelayTest, APeerThatStallsIsSeldomTried) {
  EXPECT_EQ(trials_in_an_hour(500, {.held = 20ms}), 5);
}

TEST_F(AckDelayTest, SoIsOneWhoseRepliesEndInTheStall) {
  EXPECT_EQ(trials_in_an_hour(10, {.held = 20ms}), 5);
}

}  // namespace
}  // namespace baton::net
