#include "backlog.h"

#include <gtest/gtest.h>

namespace baton::routing {
namespace {

TEST(Backlog, APrefillThatIsAbandonedGivesItsTimeBackOnce) {
  Backlog backlog;
  backlog.add(1, {.seconds = 10}, true, 0);
  backlog.add(2, {.seconds = 1}, true, 0);
  backlog.complete(2, {}, 1);
  backlog.add(3, {.seconds = 8}, true, 1);
  backlog.add(4, {.seconds = 2}, true, 1);
  EXPECT_DOUBLE_EQ(backlog.wait(1), 10);
  backlog.abandon(1);  // which was overtaken
  EXPECT_DOUBLE_EQ(backlog.wait(1), 10);
  backlog.abandon(4);
  EXPECT_DOUBLE_EQ(backlog.wait(1), 8);
}

}  // namespace
}  // namespace baton::routing
