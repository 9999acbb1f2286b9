#include "ack_delay.h"

#include <vector>

#include <gtest/gtest.h>

namespace baton::net {
namespace {

using namespace std::chrono_literals;

class AckDelayTest : public testing::Test {
 protected:
  // The reads, counted from 1, after which the kernel is told. The next read is `held` later still.
  std::vector<int> read(int count, Duration gap, Duration held = {}) {
    std::vector<int> told;
    for (int number = 1; number <= count; ++number) {
      if (delay_.on_read(now_ += gap)) {
        told.push_back(number);
        now_ += held;
      }
    }
    return told;
  }

  AckDelay delay_;
  TimePoint now_ = TimePoint() + 1h;
};

TEST_F(AckDelayTest, AQuickStreamTellsTheKernelOnceAndAgainAfterEachPause) {
  EXPECT_EQ(read(1000, 20ms), std::vector{9});
  now_ += 100ms;
  EXPECT_EQ(read(1000, 20ms), std::vector{9});
}

TEST_F(AckDelayTest, ASlowStreamNeverDoes) {
  EXPECT_TRUE(read(1000, 50ms).empty());
}

TEST_F(AckDelayTest, APeerThatWaitsForAcknowledgementsIsSeldomHeldUp) {
  EXPECT_EQ(read(100'000, 10ms, 30ms), (std::vector{9, 1034}));
}

TEST_F(AckDelayTest, ThePauseBetweenTwoRepliesIsNotThePeersWaiting) {
  for (int reply = 0; reply < 3; ++reply) {
    delay_.on_request();
    now_ += 1s;
    EXPECT_EQ(read(10, 20ms), std::vector{9});
  }
}

}  // namespace
}  // namespace baton::net
