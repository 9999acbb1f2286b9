// Jinja2 fails on all of these too, with other words, unless a test says otherwise.

#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

TEST(Errors, BadSyntaxIsRefusedWhenParsing) {
  const std::vector<Example> examples{
      {"{{ 1 +}}", "expected an expression, found '}}'"},
      {"{{ (1 }}", "unexpected '}'"},
      {"{{ 'a }}", "a string is not closed"},
      {"{{ 1", "a tag is not closed"},
      {"{# a", "a comment is not closed"},
      {"{% raw %}a", "a raw block is not closed"},
      {"{{ a ? b }}", "unexpected '?'"},
      {R"({{ '\u12' }})", "a string has an incomplete escape"},
      {"{% if true %}", "expected 'endif', found the end of the template"},
      {"{% for a in b %}{% endif %}", "unexpected tag 'endif'"},
      {"{% break %}", "'break' is outside a loop"},
      {"{% for a in b %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}",
       "'break' is outside a loop"},
      {"{% set true = 1 %}", "cannot assign to a constant"},
      {"{% macro m(a=1, b) %}{% endmacro %}", "expected a default value, found ')'"},
      {"{{ f(a=1, 2) }}", "expected a keyword argument, found a number"},
      {"{{ 1|no_such_filter }}", "there is no filter named 'no_such_filter'"},
      {"{% include 'a' %}", "'include' is not supported in a chat template"},
      {"{% import 'a' as a %}", "'import' is not supported in a chat template"},
      {"{% from 'a' import b %}", "'from' is not supported in a chat template"},
      {"{% extends 'a' %}", "'extends' is not supported in a chat template"},
  };
  for (const auto& [source, message] : examples) {
    const auto parsed = Template::parse(source);
    ASSERT_FALSE(parsed) << source;
    EXPECT_EQ(parsed.error().kind, ErrorKind::invalid);
    EXPECT_EQ(parsed.error().message, fmt::format("line 1: {}", message));
  }
}

TEST(Errors, BadOperationsFailWhenRendering) {
  expect_errors({
      {"{% if true %}{{ 1 is no_such_test }}{% endif %}", "there is no test named 'no_such_test'"},
      {"{{ nothing.x }}", "'nothing' is undefined"},
      {"{{ ann.height + 1 }}", "'height' is undefined"},
      {"{{ nothing() }}", "'nothing' is undefined"},
      {"{{ 'a' + [1] }}", "cannot apply + to str and list"},
      {"{{ 'a' + 1 }}", "cannot apply + to str and int"},
      {"{{ 1 < 'a' }}", "cannot order int and str"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ 1 in none }}", "None is not iterable"},
      {"{{ 1 in 'a' }}", "cannot look for int in str"},
      {"{{ {[1]: 2} }}", "a list cannot be a key"},
      {"{{ none|length }}", "None has no length"},
      {"{{ ann[1:] }}", "cannot slice dict"},
      {"{{ numbers[::0] }}", "the step of a slice cannot be zero"},
      {"{% for a in none %}{% endfor %}", "None is not iterable"},
      {"{% set a, b = numbers %}", "cannot unpack 3 values into 2"},
      {"{% set ann.age = 1 %}", "only a namespace has attributes that can be set"},
      {"{{ numbers.append(1) }}", "'append' would change a list"},
      {"{{ ann.update({}) }}", "'update' would change a dict"},
      {"{{ numbers.strip() }}", "list has no method 'strip'"},
      {"{{ 'a'.split('') }}", "a separator must be a string that is not empty"},
      {"{{ ','.join(numbers) }}", "join needs strings, not int"},
      {"{{ 'a'|items|list }}", "expected a dict, not str"},
      {"{{ nothing|tojson }}", "'nothing' is undefined"},
      {"{{ numbers|select|tojson }}", "generator cannot be written as JSON"},
      {"{{ numbers|select|length }}", "generator has no length"},
      {"{{ 'a'|trim(x=1) }}", "unexpected argument 'x'"},
      {"{{ 'a'|replace('a') }}", "the argument 'new' is missing"},
      {"{{ '%s %s' % 1 }}", "a % format has too few values"},
      {"{{ '%d' % 'a' }}", "the format does not suit str"},
      {"{{ '{x}'.format() }}", "format has no argument for {x}"},
      {"{% macro m() %}{% endmacro %}{{ m(1) }}", "the macro 'm' takes at most 0 arguments"},
      {"{% macro m() %}{% endmacro %}{{ m(a=1) }}", "the macro 'm' takes no argument 'a'"},
      {"{{ range(100001) }}", "a range has over 100000 items"},
  });
}

TEST(Errors, NameTheLine) {
  expect_outcomes({
      {"a\r\n{# b\nc #}\n{{ 'd\ne' ? }}", "error: line 5: unexpected '?'"},
      {"{% raw %}\n\n{% endraw %}\n{% fi %}", "error: line 4: unexpected tag 'fi'"},
      {"{{ 'a'\n + 'b'\n + 1\n + 'c' }}", "error: line 3: cannot apply + to str and int"},
      {"\n{% for a in none %}\n\n{% endfor %}", "error: line 2: None is not iterable"},
      {"{% macro m() %}\n{{ x.y }}\n{% endmacro %}\n{{ m() }}", "error: line 2: 'x' is undefined"},
  });
}

TEST(Errors, ATemplatesOwnMessageIsPassedOnUnchanged) {
  const auto result = render("\n{{ raise_exception('No ' ~ 2 ~ ' alike') }}");
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().kind, ErrorKind::invalid);
  EXPECT_EQ(result.error().message, "No 2 alike");
}

// Jinja2 accepts these.
TEST(Errors, LoopsAndMacrosDoNotOutliveTheirBlocks) {
  expect_errors({
      {"{% set ns = namespace() %}{% for a in 'a' %}{% set ns.loop = loop %}{% endfor %}"
       "{{ ns.loop.index }}",
       "'loop' is used after its loop has ended"},
      {"{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}"
       "{% endwith %}{% with %}{{ ns.m() }}{% endwith %}",
       "a macro is called after the end of the block that defined it"},
  });
}

}  // namespace
}  // namespace baton::jinja::test
