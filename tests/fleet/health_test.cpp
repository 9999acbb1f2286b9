#include "health.h"

#include <gtest/gtest.h>

namespace baton::fleet {
namespace {

using namespace std::chrono_literals;

const Health::Probe answered;
const Health::Probe refused{.outcome = fail(ErrorKind::unreachable, "refused")};
const Health::Probe silent{.outcome = fail(ErrorKind::timeout, "silent"), .went_unanswered = true};
const Health::Probe stuck{.failed_requests = Health::kResultsToLeave};

class WorkerHealth : public testing::Test {
 protected:
  WorkerHealth() { EXPECT_TRUE(health.may_join(answered, now)); }

  std::optional<Health::Leave> judge(std::initializer_list<Health::Probe> probes) {
    std::optional<Health::Leave> leave;
    for (const Health::Probe& probe : probes) {
      EXPECT_FALSE(leave);
      leave = health.judge(probe, now);
    }
    return leave;
  }

  // With an answer every second.
  Duration time_to_rejoin() {
    const TimePoint start = now;
    while (!health.may_join(answered, now)) now += 1s;
    return now - start;
  }

  Health health{30s};
  TimePoint now = TimePoint() + 24h;
};

TEST_F(WorkerHealth, ItTakesThreeMissesInARowToLeaveAndTwoAnswersToRejoin) {
  EXPECT_FALSE(judge({refused, silent, answered, refused, refused}));
  EXPECT_EQ(judge({refused})->reason, "refused");
  EXPECT_EQ(time_to_rejoin(), 1s);
}

TEST_F(WorkerHealth, OnlyASilentWorkerLosesItsRequests) {
  EXPECT_FALSE(judge({refused, refused, refused})->is_silent);
  time_to_rejoin();
  EXPECT_TRUE(judge({silent, silent, silent})->is_silent);
}

TEST_F(WorkerHealth, OutputExcusesAnUnansweredProbe) {
  Health::Probe busy = silent;
  busy.gave_output = true;
  EXPECT_FALSE(judge({silent, silent, busy, busy, busy, silent, silent}));
}

TEST_F(WorkerHealth, OurOwnLackOfDescriptorsIsNoMiss) {
  const Health::Probe unsent{.outcome = fail(ErrorKind::unavailable, "too many open files")};
  EXPECT_FALSE(judge({unsent, unsent, unsent, unsent}));
}

TEST_F(WorkerHealth, AStuckWorkerRestsLongerEachTimeUpToABound) {
  for (const Duration rest : {30s, 60s, 120s, 240s, 480s, 960s, 960s}) {
    EXPECT_TRUE(judge({stuck})->is_silent);
    EXPECT_EQ(time_to_rejoin(), rest);
  }
  now += 2h;
  judge({stuck});
  EXPECT_EQ(time_to_rejoin(), 30s);
}

TEST_F(WorkerHealth, ARestartEndsTheRest) {
  judge({stuck});
  EXPECT_FALSE(health.may_join(refused, now));
  EXPECT_EQ(time_to_rejoin(), 1s);
}

}  // namespace
}  // namespace baton::fleet
