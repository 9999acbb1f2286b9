#include "baton/limits/tenant_use.h"

#include <gtest/gtest.h>

#include "baton/net/redis.h"

namespace baton::limits {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint kStart = TimePoint() + 1h;
constexpr Limits kTenASecond{.tokens_per_minute = 600};

TEST(TenantUse, TokensCanBeOverdrawnOnceAndItTellsHowLongThatLasts) {
  TenantUse use;
  EXPECT_FALSE(use.take_tokens(650, kTenASecond, kStart));
  EXPECT_EQ(use.take_tokens(1, kTenASecond, kStart + 1s), 4s);
  EXPECT_FALSE(use.take_tokens(1, kTenASecond, kStart + 6s));
}

TEST(TenantUse, NeitherTimeNorARefundSavesUpMoreThanAMinute) {
  TenantUse use;
  EXPECT_FALSE(use.take_tokens(100, kTenASecond, kStart));
  use.add_tokens(-100, kTenASecond, kStart + 1h);
  EXPECT_FALSE(use.take_tokens(600, kTenASecond, kStart + 1h));
  EXPECT_TRUE(use.take_tokens(1, kTenASecond, kStart + 1h));
}

TEST(TenantUse, WhatWasUsedCountsAgainstANewLimit) {
  TenantUse use;
  EXPECT_FALSE(use.take_tokens(1300, kTenASecond, kStart));
  EXPECT_EQ(use.take_tokens(1, {.tokens_per_minute = 1200}, kStart), 5s);
  EXPECT_FALSE(use.take_tokens(1, {.tokens_per_minute = 1800}, kStart));
}

TEST(TenantUse, WithNoServerEachOfThreeRoutersGetsAThirdOfTheTokens) {
  TenantUse use;
  use.keep_to_own_share(3, 0);
  std::size_t taken = 0;
  for (TimePoint now = kStart; now < kStart + 3min; now += 10ms)
    taken += use.take_tokens(1, kTenASecond, now) ? 0 : 1;
  EXPECT_NEAR(taken, (600 + 3 * 600) / 3.0, 2);
}

TEST(TenantUse, OnlyARequestThatIsAloneMayPassTheRoutersShareOfSlots) {
  const Limits limits{.concurrency = 9};
  TenantUse use;
  use.keep_to_own_share(3, 0);
  TenantUse::Hold second(use);
  {
    TenantUse::Hold first(use);
    EXPECT_FALSE(first.grow_to(10, limits));
    EXPECT_TRUE(first.grow_to(9, limits));
    EXPECT_FALSE(second.grow_to(1, limits));
  }
  TenantUse::Hold third(use);
  EXPECT_TRUE(third.grow_to(1, limits));
  EXPECT_FALSE(second.grow_to(3, limits));
  EXPECT_TRUE(second.grow_to(2, limits));
}

TEST(RedisUrl, HasDefaultsAndNeverRepeatsAPassword) {
  const auto parse = net::RedisServer::parse_url;
  EXPECT_EQ(parse("redis://cache")->address, (net::Address{"cache", 6379}));
  EXPECT_EQ(parse("rediss://[::1]:7000/")->address, (net::Address{"::1", 7000}));
  EXPECT_EQ(parse("redis://[::1]/3")->database, 3);
  for (const char* wrong : {"cache:6379", "http://cache", "redis://", "redis://a:0", "redis://a/b"})
    EXPECT_FALSE(parse(wrong)) << wrong;
  for (const char* secret :
       {"redis://:hunter2@cache", "redis://cache?password=hunter2", "redis://a:1,password=hunter2"})
    EXPECT_FALSE(parse(secret).error().message.contains("hunter2"));
}

}  // namespace
}  // namespace baton::limits
