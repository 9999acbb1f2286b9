#include "baton/net/ack_delay.h"

#include <vector>

#include <gtest/gtest.h>

namespace baton::net {
namespace {

using namespace std::chrono_literals;

class AckDelayTest : public testing::Test {
 protected:
  // What a peer does to the read after the socket has begun to delay.
  struct Stall {
    Duration held{};
    std::size_t frames = 1;
  };

  // The reads of one reply, counted from 1, at which delaying begins, or ends if negative.
  std::vector<int> reply(int reads, Duration gap, Stall stall) {
    AckDelay delay(trials_);
    std::vector<int> changes;
    Stall next;
    for (int number = 1; number <= reads; ++number) {
      const auto delays = delay.on_read(next.frames, now_ += gap + next.held);
      if (delays) changes.push_back(*delays ? number : -number);
      next = delays.value_or(false) ? stall : Stall();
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
    EXPECT_EQ(reply(20, 5ms, stall), (std::vector{9, -10}));
    EXPECT_TRUE(reply(20, 5ms, stall).empty());
  }
}

TEST_F(AckDelayTest, APeerThatStallsIsSeldomTried) {
  EXPECT_EQ(trials_in_an_hour(500, {.held = 20ms}), 5);
}

TEST_F(AckDelayTest, SoIsOneWhoseRepliesEndInTheStall) {
  EXPECT_EQ(trials_in_an_hour(9, {.held = 20ms}), 5);
}

}  // namespace
}  // namespace baton::net
