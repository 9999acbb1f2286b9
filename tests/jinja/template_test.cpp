#include <thread>

#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

TEST(Variables, LaterOnesOverrideEarlierOnesAndGlobals) {
  const Variables variables{
      {"a", Value::integer(1)}, {"a", Value::boolean(true)}, {"range", Value::none()}, {"b", {}}};
  EXPECT_EQ(outcome(render("{{ a }} {{ range }} {{ b is defined }}", variables)),
            "True None False");
}

TEST(Search, FindsAMarkerAfterAnyNumberOfFalseStarts) {
  for (const std::size_t starts : {0, 1, 3, 4, 5, 6, 1000}) {
    const std::string text = std::string(starts, '<') + "<a>";
    EXPECT_EQ(outcome(render("{{ t.find('<a>') }} {{ '<b>' in t }} {{ t.find('') }}",
                             {{"t", Value::view(text)}})),
              fmt::format("{} False 0", starts));
  }
}

TEST(Variables, MissingJsonIsUndefined) {
  EXPECT_EQ(outcome(render("{{ a is defined }}", {{"a", Value::from_json(Json())}})), "False");
}

TEST(Variables, ARepeatedKeyKeepsItsFirstPlaceAndItsLastValue) {
  // Small dicts are scanned, and large ones indexed.
  for (const int size : {2, 1000}) {
    std::string members;
    for (int index = 0; index < 2 * size; ++index) {
      members += fmt::format(R"({}"k{}": {})", index > 0 ? "," : "", index % size, index);
    }
    const Variables variables = variables_from(R"({"d": {)" + members + "}}");
    EXPECT_EQ(outcome(render("{{ d|length }} {{ d|first }} {{ d.k1 }} {{ 'k' in d }}", variables)),
              fmt::format("{} k0 {} False", size, size + 1));
  }
}

TEST(Variables, BytesThatAreNotUtf8PassThrough) {
  const auto result =
      render("{{ s|upper }} {{ s|length }} {{ s[-1] }}", {{"s", Value::string("a\xff\xe2\x82")}});
  EXPECT_EQ(outcome(result), "A\xff\xe2\x82 4 \x82");
}

TEST(Template, RendersFromManyThreadsAtOnce) {
  const auto parsed = Template::parse(
      "{% set ns = namespace(s=word) %}{% for n in numbers %}{% set ns.s = ns.s ~ id %}"
      "{% endfor %}{{ ns.s }}");
  ASSERT_TRUE(parsed);
  const Variables shared = example_variables();
  const auto render_often = [&](int id) {
    Variables variables = shared;
    variables.emplace_back("id", Value::integer(id));
    for (int round = 0; round < 200; ++round) {
      EXPECT_EQ(outcome(parsed->render(variables, {})), fmt::format("héllo🙂{0}{0}{0}", id));
    }
  };
  const std::jthread first(render_often, 1);
  const std::jthread second(render_often, 2);
  render_often(3);
}

bool takes_parts(std::string_view source) {
  return value_or_throw(Template::parse(source)).loops_over_message_content();
}

bool takes_parts_in_loop(std::string_view body) {
  return takes_parts(fmt::format("{{% for m in messages %}}{}{{% endfor %}}", body));
}

TEST(ContentLoops, AreFoundThroughANamespace) {
  const std::string loop =
      "{% for m in ns.rest %}{% for part in m.content %}{% endfor %}{% endfor %}";
  EXPECT_TRUE(takes_parts("{% set ns = namespace(rest=messages) %}" + loop));
  EXPECT_TRUE(takes_parts("{% set ns = namespace() %}{% set ns.rest = messages[1:] %}" + loop));
  EXPECT_FALSE(takes_parts("{% set ns = namespace(other=messages) %}" + loop));
}

TEST(ContentLoops, AreFoundThroughFiltersSlicesAndOtherNames) {
  EXPECT_TRUE(takes_parts_in_loop("{% for part in m.content %}{% endfor %}"));
  EXPECT_TRUE(takes_parts_in_loop("{% for part in m['content'][1:]|select %}{% endfor %}"));
  EXPECT_TRUE(takes_parts_in_loop("{% for part in content %}{% endfor %}"));
  EXPECT_TRUE(
      takes_parts("{% set rest = messages[1:] %}{% set turns = rest|list %}"
                  "{% for turn in turns %}{% for part in turn.content %}{% endfor %}{% endfor %}"));
}

TEST(ContentLoops, AreFoundInMacrosThatAreGivenContent) {
  const std::string macro =
      "{% macro show(content) %}{% for a in content %}{% endfor %}{% endmacro %}";
  EXPECT_TRUE(takes_parts_in_loop(macro + "{{ show(m.content) }}"));
  EXPECT_TRUE(takes_parts_in_loop(macro + "{{ show(content=m.content) }}"));
  EXPECT_FALSE(takes_parts_in_loop(macro + "{{ show(m.tool_calls) }}"));
}

TEST(ContentLoops, OtherLoopsDoNotCount) {
  EXPECT_FALSE(takes_parts_in_loop("{{ m.content }}{% for call in m.tool_calls %}{% endfor %}"));
  EXPECT_FALSE(
      takes_parts("{% for d in documents %}{% for a in d.content %}{% endfor %}{% endfor %}"));
}

}  // namespace
}  // namespace baton::jinja::test
