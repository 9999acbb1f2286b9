// Every expected text is what Jinja2 3.1.6 gives in the environment of `transformers`.

#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

TEST(Builtins, StringFilters) {
  expect_outcomes({
      {R"([{{ ' \u00a0a b\u3000\x1f'|trim }}] {{ 'xxaxx'|trim('x') }} {{ none|trim }})",
       "[a b] a None"},
      {R"x({{ 'straße ǆ'|upper }} {{ 'İ ΟΔΟΣ'|lower }} {{ 'éCOLE b'|capitalize }} {{ "it's a-b (c)"|title }})x",
       "STRASSE Ǆ i̇ οδος École b It's A-B (C)"},
      {"{{ 'aaa'|replace('a', 'b', 2) }} {{ 'aé'|replace('', '-') }} {{ 121|replace(1, 3) }}",
       "bba -a-é- 323"},
      {R"({{ 'a\n\nb\n'|indent(2) }}|{{ 'a\n\nb'|indent('>', true, true) }}|{{ 'a\r\nb'|indent }})",
       "a\n\n  b\n|>a\n>\n>b|a\n    b"},
      {"[{{ 'a'|center(4) }}] [{{ 'ab'|center(5) }}] {{ 'one two, three'|wordcount }}",
       "[ a  ] [  ab ] 3"},
      {"{{ 'foo bar baz qux'|truncate(9) }} {{ 'foo bar baz qux'|truncate(9, true) }} {{ 'foo bar "
       "baz'|truncate(9) }}",
       "foo... foo ba... foo bar baz"},
      {R"({{ '<a & "b">\''|e }} {{ '<'|e|e }} {{ '<'|e|forceescape }} {{ ['a'|safe] }})",
       "&lt;a &amp; &#34;b&#34;&gt;&#39; &lt; &amp;lt; [Markup('a')]"},
      {"{{ 'a b/é'|urlencode }} {{ {'q': 'a b/', 'n': 1}|urlencode }}",
       "a%20b/%C3%A9 q=a+b%2F&n=1"},
      {"{{ [1, 'a']|string }} {{ nothing|string|length }} {{ 'abc'|reverse }} {{ 'ab'|list }}",
       "[1, 'a'] 0 cba ['a', 'b']"},
  });
}

TEST(Builtins, Formatting) {
  expect_outcomes({
      {"{{ '%s=%d %r %%' % ('a', 2.9, 'b') }} {{ '%s' % numbers }} {{ '%(name)s' % ann }}",
       "a=2 'b' % [3, 1, 2] Ann"},
      {"{{ '%5s|%-5s|%.2s|%05d|%+d|%#x|%o' % ('a', 'é', 'abc', -42, 1, 255, 8) }}",
       "    a|é    |ab|-0042|+1|0xff|10"},
      {"{{ '%.2f %8.3e %g %g' % (2.675, 1234.5, 1e-5, 100) }}", "2.67 1.234e+03 1e-05 100"},
      {"{{ '%s-%s'|format(1, 2) }} {{ '%(a)s'|format(a=1) }}", "1-2 1"},
      {"{{ '{} {} {{}}'.format(1, 'a') }} {{ '{1}{0}{x!r}'.format('a', 'b', x='c') }}",
       "1 a {} ba'c'"},
      {"{{ '{0.name} {1[0]}'.format(ann, numbers) }}", "Ann 3"},
      {"{{ '{:>4}|{:*^6}|{:<3}|{:04d}|{:,}|{:.1%}|{:#b}'.format('a', 'abc', 1, -7, 1234567, 0.256, "
       "5) }}",
       "   a|*abc**|1  |-007|1,234,567|25.6%|0b101"},
      {"{{ '{:.2f} {:.3} {:6}'.format(3, 2.0, 1.5) }}", "3.00 2.0    1.5"},
      {"{{ '%.3d' % -2 }} {{ '{:*>05}'.format(1) }} {{ '{:.3} {:.3} {:.1}'.format(100.0, 12.0, "
       "2.5) }}",
       "-002 ****1 1e+02 12.0 2e+00"},
  });
}

TEST(Builtins, ALongStringIsEscapedWhereverItsSpecialCharactersFall) {
  for (std::size_t lead = 0; lead < 130; ++lead) {
    std::string text(lead, 'a');
    std::string expected = '"' + text;
    for (int i = 0; i < 200; ++i) {
      text += i % 150 == 149 ? "\x01é" : "\n";
      expected += i % 150 == 149 ? R"(\u0001\u00e9)" : R"(\n)";
    }
    const Variables variables{{"text", Value::string(text)}};
    ASSERT_EQ(outcome(render("{{ text|tojson(ensure_ascii=true) }}", variables)), expected + '"');
  }
}

TEST(Builtins, Json) {
  expect_outcomes({
      {"{{ {'b': [1, 2.0, none, true], 'a': {}}|tojson }} {{ (1, [])|tojson }}",
       R"({"b": [1, 2.0, null, true], "a": {}} [1, []])"},
      {R"({{ 'é<\n"\\\x01\x7f'|tojson }} {{ 'é🙂\x7f'|tojson(ensure_ascii=true) }})",
       "\"é<\\n\\\"\\\\\\u0001\u007f\" \"\\u00e9\\ud83d\\ude42\\u007f\""},
      {R"({{ {'a': [1, {}], 'b': []}|tojson(indent=2) }} {{ [1]|tojson(indent='\t') }} {{ [1]|tojson(indent=0) }})",
       "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n} [\n\t1\n] [\n1\n]"},
      {"{{ ann|tojson(separators=(',', ':'), sort_keys=true) }} {{ {1: 2, none: 3}|tojson }}",
       R"({"age":30,"name":"Ann"} {"1": 2, "null": 3})"},
      {"{{ ['nan'|float, '-inf'|float, 1e-5]|tojson }}", "[NaN, -Infinity, 1e-05]"},
  });
}

TEST(Builtins, NumberFilters) {
  expect_outcomes({
      {"{{ '42'|int }} {{ ' -4.9 '|int }} {{ 'x'|int }} {{ none|int(7) }} {{ '0xff'|int(base=16) "
       "}} {{ true|int }}",
       "42 -4 0 7 255 1"},
      {"{{ '1.5'|float }} {{ 2|float }} {{ 'x'|float }} {{ []|float(1) }} {{ -2.5|abs }}",
       "1.5 2.0 0.0 1 2.5"},
      {"{{ 2.5|round }} {{ 2.675|round(2) }} {{ 7|round }} {{ 1250|round(-2) }}",
       "2.0 2.67 7 1200"},
      {"{{ 2.11|round(1, 'ceil') }} {{ 2.9|round(method='floor') }}", "2.2 2.0"},
  });
}

TEST(Builtins, CollectionFilters) {
  expect_outcomes({
      {"{{ nothing|default('a') }} {{ none|default('a') }} {{ ''|d('a', true) }} [{{ "
       "nothing|default }}]",
       "a None a []"},
      {"{{ numbers|first }} {{ numbers|last }} {{ ann|first }} {{ word|last }} [{{ []|first }}]",
       "3 2 name 🙂 []"},
      {"{{ numbers|length }} {{ ann|count }} {{ nothing|length }} {{ numbers|reverse|list }}",
       "3 2 0 [2, 1, 3]"},
      {"{{ numbers|join }} {{ people|join(', ', attribute='name') }} {{ [none, 'a']|join('-') }}",
       "312 Ann, bo, Cy None-a"},
      {"{{ numbers|sum }} {{ people|sum('age', 1) }} {{ [[1], [2]]|sum(start=[]) }}",
       "6 86 [1, 2]"},
      {"{{ ann|items|list }} {{ nothing|items|list }} {{ ann|dictsort }}",
       "[('name', 'Ann'), ('age', 30)] [] [('age', 30), ('name', 'Ann')]"},
      {"{{ {'a': 1, 'B': 2}|dictsort(true) }} {{ {'a': 1, 'B': 2}|dictsort(by='value', "
       "reverse=true) }}",
       "[('B', 2), ('a', 1)] [('B', 2), ('a', 1)]"},
      {"{{ range(5)|batch(2, 0)|list }} {{ range(5)|slice(3)|list }} {{ range(5)|slice(3, 0)|list "
       "}}",
       "[[0, 1], [2, 3], [4, 0]] [[0, 1], [2, 3], [4]] [[0, 1], [2, 3], [4, 0]]"},
      {"{{ ['b', 'A', 'a', 'C']|sort }} {{ ['b', 'C']|sort(case_sensitive=true) }} {{ "
       "numbers|sort(true) }}",
       "['A', 'a', 'b', 'C'] ['C', 'b'] [3, 2, 1]"},
      {"{{ people|sort(attribute='age,name', reverse=true)|map(attribute='name')|list }}",
       "['Cy', 'Ann', 'bo']"},
      {"{{ ['a', 'A', 1, 1.0]|unique|list }} {{ people|unique(attribute='age')|list|length }}",
       "['a', 1] 2"},
      {"{{ numbers|min }} {{ ['a', 'B']|max }} {{ (people|min(attribute='age')).name }} [{{ []|max "
       "}}]",
       "1 B bo []"},
      {"{% for age, all in people|groupby('age') %}{{ age }}:{{ all|length }} {% endfor %}",
       "25:1 30:2 "},
      {"{{ people|groupby('age')|map(attribute='grouper')|list }}", "[25, 30]"},
      {"{{ [' a']|map('trim')|map('replace', 'a', 'b')|list }} {{ "
       "[[[1]]]|map(attribute='0.0')|list }}",
       "['b'] [1]"},
      {"{{ people|map(attribute='x', default=0)|list }} {{ none|map('trim')|list }}",
       "[0, 0, 0] []"},
      {"{{ [0, 1, '']|select|list }} {{ numbers|select('odd')|list }} {{ numbers|reject('>', "
       "1)|list }}",
       "[1] [3, 1] [1]"},
      {"{{ people|selectattr('age', 'equalto', 25)|first }} {{ people|rejectattr('name')|list }}",
       "{'name': 'bo', 'age': 25} []"},
      {"{% set odd = numbers|select('odd') %}{{ odd|first }} {{ odd|list }} {{ odd|list }} {{ not "
       "odd }}",
       "3 [1] [] False"},
  });
}

TEST(Builtins, Tests) {
  expect_outcomes({
      {"{{ 1 is defined, nothing is undefined, none is none, 1 is not none }}",
       "(True, True, True, True)"},
      {"{{ true is number, true is integer, true is boolean, 1 is true, false is false, 1.0 is "
       "float }}",
       "(True, False, True, False, True, True)"},
      {"{{ 'a' is string, 'a' is iterable, ann is sequence, ann is mapping, none is iterable }}",
       "(True, True, True, True, False)"},
      {"{{ nothing is iterable, nothing is sequence, ann.keys() is sequence, range is callable }}",
       "(True, True, False, True)"},
      {"{{ 3 is odd, 3 is even, 9 is divisibleby 3, 1 is in numbers, 1 is eq(1), 2 is ge 3 }}",
       "(True, False, True, True, True, False)"},
      {"{{ 'a1' is lower, 'A' is upper, '1' is lower, 'a'|safe is escaped }}",
       "(True, True, False, True)"},
      {"{{ false is sameas false, 0 is sameas false, ann is sameas ann, 'trim' is filter, 'x' is "
       "test }}",
       "(True, False, True, True, False)"},
      {"{% if false %}{{ 1|no_such_filter }}{% endif %}{{ (1 is no_such_test) if false else "
       "'unreached' }}",
       "unreached"},
  });
}

TEST(Builtins, Methods) {
  expect_outcomes({
      {"{{ ' a  b c '.split() }} {{ ' a  b c '.split(none, 1) }} {{ ' a  b c '.rsplit(maxsplit=1) "
       "}}",
       "['a', 'b', 'c'] ['a', 'b c '] [' a  b', 'c']"},
      {"{{ 'a,,b'.split(',') }} {{ 'a,b,c'.rsplit(',', 1) }} {{ ''.split(',') }} {{ ''.split() }}",
       "['a', '', 'b'] ['a,b', 'c'] [''] []"},
      {R"({{ 'a\r\nb\u2028c\n'.splitlines() }} {{ 'a\n\nb'.splitlines(true) }})",
       R"(['a', 'b', 'c'] ['a\n', '\n', 'b'])"},
      {"{{ 'a=b=c'.partition('=') }} {{ 'a=b=c'.rpartition('=') }} {{ 'a'.rpartition('=') }}",
       "('a', '=', 'b=c') ('a=b', '=', 'c') ('', '', 'a')"},
      {"[{{ ' a '.lstrip() }}|{{ ' a '.rstrip() }}|{{ 'éxaè'.strip('xé') }}]", "[a | a|aè]"},
      {"{{ word.startswith('hé'), word.endswith(('x', '🙂')), word.startswith('l', 2) }}",
       "(True, True, True)"},
      {"{{ word.removeprefix('hé') }} {{ word.removesuffix('x') }} {{ word.replace('l', 'L', 1) }}",
       "llo🙂 héllo🙂 héLlo🙂"},
      {"{{ word.find('l'), word.rfind('l'), word.find('x'), word.index('l', 3), word.count('l') }}",
       "(2, 3, -1, 3, 2)"},
      {R"({{ "it's ok".title() }} {{ 'aB'.swapcase() }} {{ 'Straße'.casefold() }} {{ '-'.join(ann) }})",
       "It'S Ok Ab strasse name-age"},
      {"{{ 'a'.ljust(3, '.') }} {{ 'a'.rjust(3) }} {{ 'a'.center(4, '*') }} {{ '-1'.zfill(4) }}",
       "a..   a *a** -001"},
      {"{{ '12'.isdigit(), 'é'.isalpha(), 'a 1'.isalnum(), ''.isspace(), 'é'.isascii(), "
       "'A1'.isupper() }}",
       "(True, True, False, False, False, True)"},
      {"{{ ann.get('name'), ann.get('x'), ann.get('x', 1) }} {{ ann.keys() }} {{ ann.values()|list "
       "}}",
       "('Ann', None, 1) dict_keys(['name', 'age']) ['Ann', 30]"},
      {"{{ numbers.index(2), numbers.count(1), (1, 1).count(1), numbers.copy() }}",
       "(2, 1, 2, [3, 1, 2])"},
  });
}

TEST(Builtins, Globals) {
  expect_outcomes({
      {"{{ dict(a=1) }} {{ dict([('a', 1)], b=2) }} {{ dict(ann, age=1) }}",
       "{'a': 1} {'a': 1, 'b': 2} {'name': 'Ann', 'age': 1}"},
      {"{% set comma = joiner() %}{% for n in numbers %}{{ comma() }}{{ n }}{% endfor %}",
       "3, 1, 2"},
      {"{% set c = cycler('a', 'b') %}{{ c.next() }}{{ c.current }}{{ c.next() }}{{ c.next() }}{{ "
       "c.reset() }}{{ c.current }}",
       "abbaNonea"},
      {"{{ strftime_now('%Y-%m-%d %H:%M:%S, %a %-d %B, %j %f%z %%') }}",
       "2026-03-05 09:07:02, Thu 5 March, 064 000000 %"},
  });
}

}  // namespace
}  // namespace baton::jinja::test
