#include <list>

#include <gtest/gtest.h>

#include "baton/base/allowance.h"
#include "baton/base/token_bucket.h"

namespace baton {
namespace {

using namespace std::chrono_literals;

TEST(Allowance, AHoldThatDoesNotFitTakesNothingAndOneThatGoesGivesAllBack) {
  Allowance allowance(FairLimit{10});
  Allowance::Hold kept(allowance);
  {
    Allowance::Hold other(allowance);
    EXPECT_TRUE(other.grow_to(6));
    EXPECT_FALSE(kept.grow_to(5));
    EXPECT_FALSE(kept.grow_to(SIZE_MAX));
    EXPECT_TRUE(kept.grow_to(4));
  }
  EXPECT_EQ(allowance.used(), 4U);
}

// Takes 10 at a time, for as long as it is given any.
std::list<Allowance::Hold> flood(Allowance& allowance, const TenantShare& tenant, bool is_bulk) {
  std::list<Allowance::Hold> holds;
  while (holds.emplace_back(allowance, tenant).grow_to(10, is_bulk)) {
  }
  return holds;
}

TEST(Allowance, ATenantThatTakesAllItCanLeavesRoomForAnother) {
  Allowance allowance(FairLimit::of(8000));
  const auto holds = flood(allowance, {.id = 1, .fraction = 0.5}, /*is_bulk=*/false);
  EXPECT_EQ(allowance.used(), 7900);
  Allowance::Hold quiet(allowance, {.id = 2, .fraction = 0.5});
  EXPECT_TRUE(quiet.grow_to(100));
}

TEST(Allowance, WithNoTenantsBulkClaimsLeaveRoomForASmallOne) {
  Allowance allowance(FairLimit::of(8000));
  const auto holds = flood(allowance, {}, /*is_bulk=*/true);
  EXPECT_EQ(allowance.used(), 7900);
  Allowance::Hold small(allowance);
  EXPECT_TRUE(small.grow_to(100));
}

TEST(Allowance, AClaimThatIsAloneMayHaveAll) {
  Allowance allowance(FairLimit::of(8000));
  Allowance::Hold hold(allowance, {.id = 1, .fraction = 0.5});
  EXPECT_TRUE(hold.grow_to(8000, /*is_bulk=*/true));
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
