#pragma once

#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "render.h"

namespace baton::jinja::test {

struct Example {
  std::string_view source;
  std::string_view expected;
};

// What every example can use. Other names, such as `nothing`, are undefined.
inline Variables example_variables() {
  return variables_from(R"({
    "word": "héllo🙂",
    "numbers": [3, 1, 2],
    "huge": 18446744073709551615,
    "ann": {"name": "Ann", "age": 30},
    "people": [{"name": "Ann", "age": 30}, {"name": "bo", "age": 25}, {"name": "Cy", "age": 30}],
    "schema": {"items": "key"}
  })");
}

inline void expect_outcomes(const std::vector<Example>& examples) {
  for (const auto& [source, expected] : examples) {
    EXPECT_EQ(outcome(render(source, example_variables())), expected) << source;
  }
}

// For templates of one line.
inline void expect_errors(const std::vector<Example>& examples, const Limits& limits = {}) {
  for (const auto& [source, message] : examples) {
    EXPECT_EQ(outcome(render(source, example_variables(), limits)),
              fmt::format("error: line 1: {}", message))
        << source;
  }
}

}  // namespace baton::jinja::test
