#include "baton/base/budget.h"

#include <gtest/gtest.h>

#include "baton/base/json.h"
#include "baton/base/json_writer.h"

namespace baton {
namespace {

template <class Work>
std::optional<OverBudget::Cause> overdraws(Work work) {
  try {
    work();
  } catch (const OverBudget& over) {
    return over.cause();
  }
  return std::nullopt;
}

TEST(Budget, StepsEndExactlyAtTheLimit) {
  const Budget budget(0, nullptr, 120'000);
  for (int step = 0; step < 120'000; ++step) Budget::spend(1);
  EXPECT_EQ(budget.steps_spent(), 120'000);
  EXPECT_EQ(overdraws([] { Budget::spend(1); }), OverBudget::Cause::steps);
}

TEST(Budget, HasNoLimitOnceItHasGone) {
  {
    const Budget budget(0, nullptr, 1);
  }
  EXPECT_FALSE(overdraws([] { Budget::charge_copy(std::size_t{1} << 40); }));
}

TEST(Budget, WorkStopsSoonAfterItIsAbandoned) {
  std::atomic<bool> abandoned = false;
  const Budget budget(1 << 20, &abandoned);
  Budget::spend(1);
  abandoned = true;
  const auto work_on = [] {
    while (true) Budget::spend(1);
  };
  EXPECT_EQ(overdraws(work_on), OverBudget::Cause::abandoned);
  EXPECT_LT(budget.steps_spent(), 100'000);
}

TEST(Budget, ALongerContextAllowsMoreText) {
  const auto takes_20_mb = [](std::size_t context_tokens) {
    const Budget budget(20 << 20, nullptr);
    Budget::fit_to_context(context_tokens);
    return !overdraws([] { Budget::require_text(20 << 20); });
  };
  EXPECT_FALSE(takes_20_mb(131'072));
  EXPECT_TRUE(takes_20_mb(2'000'000));
}

TEST(Budget, ACopyThatIsMadeAgainAndAgainRunsOutOfMemory) {
  const std::string name(40'000, 'n');
  const Budget budget(name.size(), nullptr);
  std::string out;
  const auto copy_on = [&] {
    while (true) JsonWriter(out).value(name);
  };
  EXPECT_EQ(overdraws(copy_on), OverBudget::Cause::memory);
  EXPECT_LT(out.size(), 50U << 20);
}

TEST(Budget, DenseJsonIsRefusedBeforeItIsParsedAndPunctuationInAStringIsNot) {
  std::string lists;
  for (int i = 0; i < 5'000'000; ++i) lists += "[],";
  const auto parses = [](const std::string& text) {
    const Budget budget(text.size(), nullptr);
    return !overdraws([&] { value_or_throw(JsonParser().parse(text)); });
  };
  EXPECT_FALSE(parses('[' + lists + "0]"));
  EXPECT_TRUE(parses(R"(["\")" + lists + "\"]"));
}

}  // namespace
}  // namespace baton
