#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

constexpr std::string_view kTooDeep = "the template nests or recurses too deeply";
constexpr std::string_view kTooSlow = "the template takes too many steps";
constexpr std::string_view kTooLarge = "the template needs too much memory";
constexpr std::string_view kOverflow = "an integer does not fit in 64 bits";

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (; times > 0; --times) result += text;
  return result;
}

// Sets `ns.x` to `next` again and again.
std::string growing(std::string_view start, std::string_view next, int times) {
  return fmt::format(
      "{{% set ns = namespace(x={}) %}}{{% for i in range({}) %}}{{% set ns.x = {} %}}{{% endfor "
      "%}}",
      start, times, next);
}

TEST(Limits, DeepSyntaxFailsWithoutOverflowingTheStack) {
  const auto nested = [](std::string_view before, std::string_view after) {
    return repeated(before, 20'000) + "a" + repeated(after, 20'000);
  };
  const std::vector<std::pair<std::string_view, std::string_view>> wrappers{
      {"(", ")"},           {"[", "]"},   {"{1: ", "} "}, {"f(", ")"},   {"-", ""}, {"not ", ""},
      {"a if a else ", ""}, {"", " + a"}, {"", " or a"},  {"", "|trim"}, {"", ".a"}};
  for (const auto& [before, after] : wrappers) {
    expect_errors({{"{{ " + nested(before, after) + " }}", kTooDeep}});
  }
  expect_errors({
      {nested("{% if a %}", "{% endif %}"), kTooDeep},
      {"{% set " + nested("(", ",)") + " = a %}", kTooDeep},
  });
}

TEST(Limits, EndlessRecursionFails) {
  expect_errors({
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", kTooDeep},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", kTooDeep},
      {"{% for a in 'a' recursive %}{{ loop('a') }}{% endfor %}", kTooDeep},
      {"{% set ns = namespace() %}{% set ns.self = ns %}{{ ns }}", kTooDeep},
  });
}

TEST(Limits, AMacroCanWalkTheDeepestJson) {
  const int depth = JsonParser::kMaxDepth - 2;
  const Variables variables =
      variables_from(R"({"tree": )" + repeated("[", depth) + "1" + repeated("]", depth) + "}");
  const auto result = render(
      "{% macro walk(node) %}{% if node is iterable %}{% for child in node %}"
      "{{ '<' + walk(child)|trim + '>' }}{% endfor %}{% endif %}{% endmacro %}{{ walk(tree) }}",
      variables);
  EXPECT_EQ(outcome(result), repeated("<", depth) + repeated(">", depth));
}

TEST(Limits, ValuesCannotBeNestedWithoutEnd) {
  for (const std::string_view wrapped : {"[ns.x]", "{'a': ns.x}", "[ns.x].count"}) {
    expect_errors({{growing("0", wrapped, 1000), "a value is nested deeper than 256 levels"}});
  }
  EXPECT_EQ(outcome(render(growing("0", "namespace(next=ns.x)", 100'000) + "freed")), "freed");
}

TEST(Limits, StepsAreCountedInsideOperationsToo) {
  expect_errors(
      {
          {"{% set r = range(1000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
           kTooSlow},
          {growing("range(1000)", "ns.x if -1 not in ns.x", 1000), kTooSlow},
          {growing("'a' * 9000", "ns.x if 'b' not in ns.x", 1000), kTooSlow},
          {growing("[]", "[ns.x, ns.x]", 100) + "{{ ns.x == ns.x }}", kTooSlow},
      },
      {.max_steps = 100'000});
}

TEST(Limits, MemoryCoversTheOutputAndWhatIsBuiltOnTheWay) {
  expect_errors(
      {
          {"{% for i in range(2000) %}{{ 'a' * 1000 }}{% endfor %}", kTooLarge},
          {growing("'a'", "ns.x + ns.x", 100), kTooLarge},
          {growing("[1]", "ns.x + ns.x", 100), kTooLarge},
          {growing("[]", "ns.x + ['a' * 10000]", 200), kTooLarge},
          {growing("'aa'", "ns.x|replace('a', ns.x)", 10), kTooLarge},
          {growing("[]", "[ns.x, ns.x]", 100) + "{{ ns.x|tojson|length }}", kTooLarge},
          {"{{ 'ab' * 9223372036854775807 }}", kTooLarge},
          {"{{ '%9223372036854775807s' % 1 }}", kTooLarge},
          {"{{ [1]|slice(9223372036854775807) }}", kTooLarge},
      },
      {.max_bytes = 1 << 20});
}

TEST(Limits, FreedMemoryIsAvailableAgain) {
  const std::string source = growing("''", "'a' * 1000", 1000) + "{{ ns.x|length }}";
  EXPECT_EQ(outcome(render(source, {}, {.max_bytes = 100'000})), "1000");
}

TEST(Limits, AppendingInALoopTakesLinearSteps) {
  const std::string source =
      growing("''", "ns.x + '0123456789' ~ i % 10", 50'000) + "{{ ns.x|length }}";
  EXPECT_EQ(outcome(render(source, {}, {.max_steps = 2'000'000})), "550000");
}

TEST(Limits, ASearchWithAFlagForEachItemTakesLinearSteps) {
  constexpr std::string_view kSource =
      "{% set sum = namespace(all=0) %}{% for i in range(20000) %}"
      "{% set back = namespace(found=false) %}{% for j in range(i - 1, -1, -1) %}"
      "{% if not back.found %}{% set back.found = true %}{% set sum.all = sum.all + j %}{% endif %}"
      "{% endfor %}"
      "{% set on = namespace(stopped=false) %}{% for k in range(i + 1, 20000) %}"
      "{% if on.stopped %}{% else %}{% set on.stopped = true %}{% set sum.all = sum.all - k %}"
      "{% endif %}{% endfor %}{% endfor %}{{ sum.all }}";
  EXPECT_EQ(outcome(render(kSource, {}, {.max_steps = 2'000'000})), "-19999");
}

TEST(Limits, ASearchThatFirstComputesItsIndexEndsEarlyToo) {
  constexpr std::string_view kSource =
      "{% set all = range(20000)|list %}{% for i in all %}{% set ns = namespace(looks=true) %}"
      "{% for item in all %}{% set index = (all|length - 1) - loop.index0 %}"
      "{% if ns.looks and item > 1 and true %}{% set ns.looks = false %}{% set ns.at = index %}"
      "{% endif %}{% endfor %}{% if loop.last %}{{ ns.at }}{% endif %}{% endfor %}";
  EXPECT_EQ(outcome(render(kSource, {}, {.max_steps = 4'000'000})), "19997");
}

TEST(Limits, ALoopThatWouldFailLaterDoesNotEndEarly) {
  const auto outcome_after = [](std::string_view statement) {
    return outcome(
        render(fmt::format("{{% set ns = namespace(on=false) %}}{{% for i in [1, 2, 'a'] %}}"
                           "{{% {} %}}{{% if ns.on %}}x{{% endif %}}{{% endfor %}}",
                           statement)));
  };
  EXPECT_EQ(outcome_after("set a = loop.index + 1"), "");
  for (const char* statement : {"set a = i + 1", "set a = 1 / (3 - loop.index)",
                                "set a = loop.nextitem + 1", "set a = b + 1"})
    EXPECT_TRUE(outcome_after(statement).starts_with("error: ")) << statement;
}

TEST(Limits, OnlyALoopThatHasNothingLeftToDoEndsEarly) {
  expect_outcomes({
      {"{% set ns = namespace(on=false) %}{% for i in numbers %}"
       "{% if ns.on and false or i == 2 %}a{% endif %}{% endfor %}",
       "a"},
      {"{% set ns = namespace(on=false) %}{% for i in numbers %}{% set ns.on = loop.index - 1 %}"
       "{% if ns.on %}a{% endif %}{% endfor %}",
       "aa"},
      {"{% set ns = {} %}{% for i in numbers %}{% set ns = ann %}"
       "{% if ns.name %}a{% endif %}{% endfor %}",
       "aaa"},
      {"{% for i in numbers %}{% if ann.name and i > 2 %}{% else %}a{% endif %}{% endfor %}", "aa"},
      {"{% for p in [{}, ann] %}{% if p.name %}a{% endif %}{% endfor %}", "a"},
      {"{% for i in numbers %}{% if loop.last %}{{ i }}{% endif %}{% endfor %}", "2"},
      {"{% for i in numbers %}{% if ann.x %}{% elif i < 3 %}{{ i }}{% endif %}{% endfor %}", "12"},
      {"{% for i in numbers %}{% if ann.x %}a{% endif %}{% else %}b{% endfor %}.", "."},
      {"{{ range(2, 5)|list }} {{ range(9, 6, -1)|list }} {{ range(1, -1, -1)|list }}",
       "[2, 3, 4] [9, 8, 7] [1, 0]"},
  });
}

TEST(Limits, IntegersFailRatherThanWrap) {
  expect_errors({
      {"{{ 9223372036854775807 + 1 }}", kOverflow},
      {"{{ -9223372036854775807 - 2 }}", kOverflow},
      {"{{ 4294967296 * 4294967296 }}", kOverflow},
      {"{{ 2 ** 63 }}", kOverflow},
      {"{{ (-9223372036854775807 - 1) // -1 }}", kOverflow},
      {"{{ (-9223372036854775807 - 1)|abs }}", kOverflow},
      {"{{ 1e30|int }}", kOverflow},
      {"{{ huge + 1 }}", kOverflow},
      {"{{ 9223372036854775808 }}", "the number 9223372036854775808 is malformed or too large"},
  });
}

TEST(Limits, ExtremeIndexesAreHarmless) {
  expect_outcomes({
      {"{% set low = -9223372036854775807 - 1 %}"
       "{{ low % -1 }} {{ numbers[low] }}{{ word[low] }}{{ numbers[low:] }} {{ numbers[::low] }}",
       "0 [3, 1, 2] [2]"},
      {"{% set high = 9223372036854775807 %}{{ numbers[1:high:high] }} {{ range(1, high, "
       "high)|list }}",
       "[1] [1]"},
  });
}

TEST(Limits, TheDefaultsAdmitAVeryLongConversation) {
  const Value message =
      Value::object({{"content", Value::string(std::string(3000, 'a'), Origin::user)}});
  const auto result = render(
      "{% set ns = namespace(out='') %}{% for message in messages %}"
      "{% set ns.out = ns.out + '<' + message.content|trim|tojson + '>' %}{% endfor %}{{ ns.out }}",
      {{"messages", Value::list(ArenaVector<Value>(10'000, message))}});
  ASSERT_TRUE(result) << result.error().message;
  EXPECT_EQ(result->text.size(), 30'040'000U);
  EXPECT_EQ(result->user_text.size(), 10'000U);
}

}  // namespace
}  // namespace baton::jinja::test
