#include "axis.h"

#include <gtest/gtest.h>

namespace baton::replay {
namespace {

using Values = std::vector<double>;

TEST(Axis, LinearTicksAreRoundAndEncloseTheValues) {
  const Axis axis = Axis::linear(Values{8.5, 3.4}, 100, 700);
  EXPECT_EQ(axis.ticks(), (Values{3, 4, 5, 6, 7, 8, 9}));
  EXPECT_DOUBLE_EQ(axis.pixel(3.5), 150);
}

TEST(Axis, EqualRatiosAreEquallyFarOnALogarithmicOne) {
  const Axis axis = Axis::logarithmic(Values{1.3, 80}, 300, 100);
  EXPECT_EQ(axis.ticks(), (Values{1, 2, 5, 10, 20, 50, 100}));
  EXPECT_DOUBLE_EQ(axis.pixel(10), 200);
}

TEST(Axis, HasALengthWithOneValueOrNone) {
  for (const Values& values : {Values{}, Values{5}, Values{1, 1}}) {
    EXPECT_GE(Axis::linear(values, 0, 1).ticks().size(), 2U);
    EXPECT_GE(Axis::logarithmic(values, 0, 1).ticks().size(), 2U);
  }
  EXPECT_GE(Axis::linear(Values{0}, 0, 1).ticks().size(), 2U);
}

}  // namespace
}  // namespace baton::replay
