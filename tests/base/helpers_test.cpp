#include "baton/base/helpers.h"

#include <latch>
#include <thread>

#include <gtest/gtest.h>

#include "baton/base/budget.h"

namespace baton {
namespace {

class Helping : public testing::Test {
 protected:
  std::vector<std::jthread> threads_;
  const Helpers helpers_{[this](std::function<void()> job) {
    threads_.emplace_back(std::move(job));
    return true;
  }};
  const std::thread::id owner_ = std::this_thread::get_id();
  std::latch both_work_{2};
};

TEST_F(Helping, TheOwnerPaysForEveryStep) {
  const Budget budget({}, "the job");
  Helpers::for_each(2, [&](std::size_t index) {
    both_work_.arrive_and_wait();
    Budget::spend(1000 + index);
  });
  EXPECT_EQ(budget.steps_spent(), 2001);
}

TEST_F(Helping, AHelpersFailureReachesTheOwner) {
  const auto fail_elsewhere = [&](std::size_t /*index*/) {
    both_work_.arrive_and_wait();
    if (std::this_thread::get_id() != owner_) throw_invalid("no good");
  };
  EXPECT_EQ(catching([&] { Helpers::for_each(2, fail_elsewhere); }).error().message, "no good");
}

TEST(Helpers, ThatAreNeededElsewhereLeaveTheRestToTheOwner) {
  int calls = 0;
  int calls_by_helpers = 0;
  const auto help_once = [&](const std::function<void()>& job) {
    job();
    calls_by_helpers = calls;
    return false;
  };
  const Helpers helpers(help_once, [&] { return calls == 3; });
  Helpers::for_each(100, [&](std::size_t /*index*/) { ++calls; });
  EXPECT_EQ(calls_by_helpers, 3);
  EXPECT_EQ(calls, 100);
}

TEST(Helpers, ThatStartTooLateAreNotWaitedForAndDoNothing) {
  std::vector<std::function<void()>> late;
  const Helpers helpers([&](std::function<void()> job) {
    late.push_back(std::move(job));
    return true;
  });
  std::vector<int> calls(100);
  Helpers::for_each(calls.size(), [&](std::size_t index) { ++calls[index]; });
  ASSERT_FALSE(late.empty());
  for (const auto& job : late) job();
  EXPECT_EQ(calls, std::vector(100, 1));
}

}  // namespace
}  // namespace baton
