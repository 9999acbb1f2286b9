#include "traffic.h"

#include <gtest/gtest.h>

#include "stored.h"

namespace baton::routing {
namespace {

TEST(Traffic, ARestartedTargetCountsOnlyWhatItHasUsedSince) {
  const auto prompt = blocks_of(count_from(0, 100 * kBlock));
  Traffic traffic;
  traffic.resize(2);
  for (const TargetId target : {0, 1}) traffic.note({target, 1000, *prompt, 10 * kBlock}, 0);
  const double used = traffic.of(1).used_tokens;
  ASSERT_GT(used, 0);

  traffic.forget(0);
  EXPECT_EQ(traffic.of(0).used_tokens + traffic.of(0).reused_tokens, 0);
  EXPECT_EQ(traffic.of(1).used_tokens, used);

  traffic.note({0, 1000, *prompt, 0}, 60);
  traffic.expire_uses(120);
  EXPECT_EQ(traffic.of(0).used_tokens, used);
  EXPECT_EQ(traffic.of(0).reused_tokens, 0);
  EXPECT_EQ(traffic.of(1).used_tokens, 0);
}

}  // namespace
}  // namespace baton::routing
