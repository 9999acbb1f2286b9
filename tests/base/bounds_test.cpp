#include <gtest/gtest.h>

#include "baton/base/allowance.h"
#include "baton/base/token_bucket.h"

namespace baton {
namespace {

using namespace std::chrono_literals;

TEST(Allowance, AShareThatDoesNotFitTakesNothingAndOneThatGoesGivesAllBack) {
  Allowance allowance(10);
  Allowance::Share kept(allowance);
  {
    Allowance::Share other(allowance);
    EXPECT_TRUE(other.grow_to(6));
    EXPECT_FALSE(kept.grow_to(5));
    EXPECT_FALSE(kept.grow_to(SIZE_MAX));
    EXPECT_TRUE(kept.grow_to(4));
  }
  EXPECT_EQ(allowance.used(), 4U);
}

TEST(TokenBucket, CanBeOverdrawnOnceAndTellsHowLongThatLasts) {
  TokenBucket bucket(100, 10);
  const TimePoint start = TimePoint() + 1h;
  EXPECT_FALSE(bucket.take(150, start));
  EXPECT_EQ(bucket.take(1, start + 1s), 4s);
  EXPECT_FALSE(bucket.take(1, start + 6s));
}

TEST(TokenBucket, SavesNoMoreThanItsCapacity) {
  TokenBucket bucket(100, 10);
  const TimePoint now = TimePoint() + 1h;
  bucket.add(1000, now);
  EXPECT_FALSE(bucket.take(100, now));
  EXPECT_TRUE(bucket.take(1, now));
}

}  // namespace
}  // namespace baton
