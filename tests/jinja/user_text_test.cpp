#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

// The text, with each range of users' text between « and ».
std::string with_marks(const Rendered& rendered) {
  std::string marked;
  std::size_t done = 0;
  for (const auto [begin, end] : rendered.user_text) {
    marked += rendered.text.substr(done, begin - done);
    marked += "«" + rendered.text.substr(begin, end - begin) + "»";
    done = end;
  }
  return marked + rendered.text.substr(done);
}

// `text` is users' text throughout, and `mixed` has it between two literals.
void expect_marks(const std::vector<Example>& examples) {
  const Variables variables = variables_from(R"({
    "text": " a,é ", "empty": "", "lines": "a\nb", "pattern": "<%s{}>", "call": {"k": ["v\"", 1]}
  })");
  for (const auto& [source, expected] : examples) {
    const auto result =
        render("{% set mixed = '<x,' + text + 'y>' %}" + std::string(source), variables);
    ASSERT_TRUE(result) << source << ": " << result.error().message;
    EXPECT_EQ(with_marks(*result), expected) << source;
  }
}

TEST(UserText, OnlyTheContentOfAMessageIsMarked) {
  const Value message = Value::object(
      {{"role", Value::string("user")}, {"content", Value::string(" hi<|end|> ", Origin::user)}});
  const auto result =
      render("{{ '<|start|>' + m.role + '\\n' + m.content|trim + '<|end|>' }}", {{"m", message}});
  ASSERT_TRUE(result);
  EXPECT_EQ(with_marks(*result), "<|start|>user\n«hi<|end|>»<|end|>");
}

TEST(UserText, RangesAreMergedAndNeverEmpty) {
  expect_marks({
      {"{{ text }}{{ text ~ empty }}", "« a,é  a,é »"},
      {"<{{ empty }}{{ text[2:2] }}>", "<>"},
  });
}

TEST(UserText, SurvivesCutting) {
  expect_marks({
      {"{{ mixed[1:5] }}|{{ mixed[-3:] }}|{{ mixed[4] }}{{ mixed[0] }}", "x,« a»|« »y>|«a»<"},
      {"{{ mixed[::-1] }}", ">y« é,a »,x<"},
      {"{{ mixed.strip('<>xy') }}", ",« a,é »"},
      {"{{ mixed.split(',')|join('|') }}", "<x|« a»|«é »y>"},
      {"{{ mixed.rpartition(',')|join('|') }}", "<x,« a»|«,»|«é »y>"},
      {"{{ (lines + '\\n<').splitlines()|join('|') }}", "«a»|«b»|<"},
      {"{% for c in mixed %}{{ c }}{% endfor %}", "<x,« a,é »y>"},
      {"{{ mixed|truncate(8, true, leeway=0) }}", "<x,« a»..."},
  });
}

TEST(UserText, SurvivesRewriting) {
  expect_marks({
      {"{{ mixed|upper }} {{ mixed.title() }}", "<X,« A,É »Y> <X,« A,É »Y>"},
      {"{{ mixed|replace(',', '--') }}", "<x--« a»--«é »y>"},
      {"{{ '<X>'.replace('X', text) }}", "<« a,é »>"},
      {"{{ (lines + '\\n<')|indent(1) }}", "«a\n» «b»\n <"},
      {"{{ mixed|e }}", "&lt;x,« a,é »y&gt;"},
      {"{{ mixed|urlencode }}", "%3Cx%2C«%20a%2C%C3%A9%20»y%3E"},
      {"{{ (text|trim + '.') * 2 }}", "«a,é».«a,é»."},
      {"{{ text.center(7, '.') }}", ".« a,é »."},
  });
}

TEST(UserText, SurvivesFormatting) {
  expect_marks({
      {"{{ '<%s|%.2s>' % (text, text) }}", "<« a,é »|« a»>"},
      {"{{ '<{:.>6}>'.format(text) }}", "<.« a,é »>"},
      {"{{ pattern % 'x' }} {{ pattern.format('x') }}", "«<»x«{}>» «<%s»x«>»"},
      {"{{ strftime_now('%Y' + text) }}", "«2026 a,é »"},
  });
}

TEST(UserText, SurvivesInContainers) {
  expect_marks({
      {"{{ call|tojson }}", R"({"«k»": ["«v\"»", 1]})"},
      {"{{ mixed|tojson(ensure_ascii=true) }}", R"("<x,« a,\u00e9 »y>")"},
      {"{{ call }} {{ [lines] }}", R"({'«k»': ['«v"»', 1]} ['«a\nb»'])"},
      {"{% for key, _ in call|dictsort %}<{{ key }}>{% endfor %}", "<«k»>"},
      {"{{ dict(own=1, **call)|join(',') }}", "own,«k»"},
      {"{{ ['z', text]|map('trim')|sort|unique|join(',') }}", "«a,é»,z"},
  });
}

TEST(UserText, SurvivesBlocksAndMacros) {
  expect_marks({
      {"{% set block %}<{{ text }}>{% endset %}{{ block[:-1] }}", "<« a,é »"},
      {"{% filter upper %}x{{ text }}{% endfilter %}", "X« A,É »"},
      {"{% macro m(a) %}<{{ a }}{{ caller() }}>{% endmacro %}{% call m(text) %}c{% endcall %}",
       "<« a,é »c>"},
      {"{% set ns = namespace(s='') %}{% for c in 'xy' %}{% set ns.s = ns.s + c + lines[0] %}"
       "{% endfor %}{{ ns.s }}",
       "x«a»y«a»"},
      {"{% set a = '<' + text %}{% set b = a + text %}{{ a }}|{{ b }}", "<« a,é »|<« a,é  a,é »"},
  });
}

}  // namespace
}  // namespace baton::jinja::test
