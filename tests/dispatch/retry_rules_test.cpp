#include "retry_rules.h"

#include <gtest/gtest.h>

namespace baton::dispatch {
namespace {

using enum Role;
using routing::WorkerSet;

std::vector<routing::WorkerSpec> specs_of(std::initializer_list<Role> roles) {
  std::vector<routing::WorkerSpec> specs;
  for (const Role role : roles) specs.push_back({.role = role, .up = true});
  return specs;
}

AttemptFailure failed_pair(routing::WorkerId first, routing::WorkerId second, Role reporter) {
  return {.legs = {{first, prefill}, {second, decode}},
          .reporter = reporter == decode ? 1U : 0U,
          .had_arrived = true};
}

TEST(RetryRules, ASecondFailureThatMayHaveHarmedAWorkerEndsIt) {
  std::vector failures{failed_pair(0, 2, decode)};
  EXPECT_TRUE(may_try_again(failures, 3));
  EXPECT_FALSE(may_try_again(failures, 0));
  failures.push_back(failed_pair(1, 3, decode));
  EXPECT_FALSE(may_try_again(failures, 3));
  failures[0].had_arrived = false;
  EXPECT_TRUE(may_try_again(failures, 3));
}

TEST(RetryRules, TheSoundHalvesOfTwoFailedPairsAreTriedTogether) {
  const std::vector failures{failed_pair(0, 2, decode), failed_pair(1, 3, prefill)};
  EXPECT_EQ(other_workers(failures, 3, specs_of({prefill, prefill, decode, decode}), {}),
            (WorkerSet{true, false, false, true}));
}

TEST(RetryRules, TheWorkerThatDidNotReportIsKeptIfItIsTheOnlyOne) {
  const std::vector failures{failed_pair(0, 1, decode)};
  EXPECT_EQ(other_workers(failures, 3, specs_of({prefill, decode, decode}), {}),
            (WorkerSet{true, false, true}));
  EXPECT_FALSE(other_workers(failures, 3, specs_of({prefill, decode}), {}));
}

TEST(RetryRules, APairThatFailsOthersTooIsTriedByHalves) {
  std::vector failures{failed_pair(0, 2, decode)};
  failures[0].pair_is_in_doubt = true;
  EXPECT_EQ(other_workers(failures, 3, specs_of({prefill, prefill, decode, decode, both}), {}),
            (WorkerSet{false, true, true, false, false}));
  failures.push_back(failed_pair(1, 2, decode));
  EXPECT_TRUE(may_try_again(failures, 3));
}

}  // namespace
}  // namespace baton::dispatch
