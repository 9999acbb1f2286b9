// Every expected text is what Jinja2 3.1.6 gives in the environment of `transformers`.

#include <gtest/gtest.h>

#include "examples.h"

namespace baton::jinja::test {
namespace {

TEST(Language, WhiteSpace) {
  expect_outcomes({
      {"a\n", "a"},
      {"a\n\n", "a\n"},
      {"a\r\nb\rc", "a\nb\nc"},
      {"  {% if true %}\n  x\n  {% endif %}\ny", "  x\ny"},
      {"a {% if true %} b {% endif %} c", "a  b  c"},
      {"a \n {%- if true -%} \n b \n {%- endif -%} \n c", "abc"},
      {"  {%+ if true +%}\nx{% endif %}", "  \nx"},
      {"  {{ 1 }}\n  {{- 2 -}}  \n3", "  123"},
      {"a\n  {# note #}\nb {#- note -#} c", "a\nbc"},
      {"{{ 1 }}  {% if true %}x{% endif %}", "1  x"},
      {"{% raw %}\n{{ x }} {% if %}\n  {% endraw %}\ny", "\n{{ x }} {% if %}\ny"},
      {"a {%- raw -%} {# b #} {%- endraw -%} c", "a{# b #}c"},
      {"{ {a} } { %", "{ {a} } { %"},
  });
}

TEST(Language, Literals) {
  expect_outcomes({
      {R"({{ 'a' "b" 'c' }} {{ '}}' }} {{ {1: {2: 3}} }})", "abc }} {1: {2: 3}}"},
      {R"({{ ['\n\t\\\'', '\x41\u00e9\U0001F642\101', '\d'] }})", R"(["\n\t\\'", 'Aé🙂A', '\\d'])"},
      {"{{ 1_000 }} {{ 0x1f }} {{ 0o17 }} {{ 0b11 }} {{ 1.5e3 }} {{ 1e-2 }}",
       "1000 31 15 3 1500.0 0.01"},
      {"{{ true }} {{ False }} {{ none }} [{{ nothing }}] {{ [nothing] }}",
       "True False None [] [Undefined]"},
      {"{{ () }} {{ (1,) }} {{ (1) }} {{ 1, 2 }} {{ [1, 2,] }} {{ {'a': 1,} }}",
       "() (1,) 1 (1, 2) [1, 2] {'a': 1}"},
      {"{{ 20.0 }} {{ 0.00001 }} {{ 0.0001 }} {{ 1e15 }} {{ 1e16 }} {{ 0.1 + 0.2 }} {{ -0.0 }}",
       "20.0 1e-05 0.0001 1000000000000000.0 1e+16 0.30000000000000004 -0.0"},
      {R"({{ ["it's", 'a "b"', 'it\'s "b"', 'é\u00a0\x00\u200b'] }})",
       R"(["it's", 'a "b"', 'it\'s "b"', 'é\xa0\x00\u200b'])"},
      {"{{ {'a': 1, 'b': 2, 'a': 3} }} {{ {1: 'x', 1.0: 'y', true: 'z'} }}",
       "{'a': 3, 'b': 2} {1: 'z'}"},
      {"{{ huge }} {{ huge|tojson }} {{ huge > 1 }} {{ huge is integer }}",
       "18446744073709551615 18446744073709551615 True True"},
  });
}

TEST(Language, Operators) {
  expect_outcomes({
      {"{{ 1 + 2 * 3 }} {{ 7 / 2 }} {{ 4 / 2 }} {{ 2 ** 10 }} {{ 2 ** -1 }} {{ 2 ** 3 ** 2 }}",
       "7 3.5 2.0 1024 0.5 64"},
      {"{{ -7 // 2 }} {{ -7 % 2 }} {{ 7 % -2 }} {{ 7.5 // 2 }} {{ -7.5 % 2 }}", "-4 1 -1 3.0 0.5"},
      {"{{ true + true }} {{ -true }} {{ - -1 }} {{ -1|abs }} {{ 1 - 0.5 }}", "2 -1 1 1 0.5"},
      {"{{ 'ab' * 2 }} {{ 2 * [1] }} {{ 'a' * -1 }} {{ [1] + [2] }} {{ (1,) + (2,) }}",
       "abab [1, 1]  [1, 2] (1, 2)"},
      {"{{ 1 ~ none ~ nothing ~ [2] }} {{ 'a' ~ 2 * 3 }}", "1None[2] a6"},
      {"{{ 1 < 2 < 3 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 == true }} {{ 'a' < 'é' }}",
       "True False True True"},
      {"{{ [1, 2] < [1, 3] }} {{ [1] == (1,) }} {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }}",
       "True False True"},
      {"{{ nothing == other }} {{ nothing == none }} {{ '1' != 1 }}", "True False True"},
      {"{{ 'b' in 'abc' }} {{ 4 not in numbers }} {{ 'name' in ann }} {{ 1 in nothing }}",
       "True True True False"},
      {"{{ 0 or 'a' }} {{ 1 and [] }} {{ not 1 == 2 }} {{ false and nothing.x }}",
       "a [] True False"},
      {"{{ 'a' if 0 else 'b' if 0 else 'c' }} [{{ 'a' if false }}]", "c []"},
      {"{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}",
       "('xy', 'xy1', 'xy2', 'xy1xy1')"},
      {"{{ '<b>'|safe + '<i>' }} {{ '<i>' + '<b>'|safe }} {{ '<b>'|safe ~ '<i>' }}",
       "<b>&lt;i&gt; &lt;i&gt;<b> <b><i>"},
      {"{{ 'a' + '<' + '&'|safe + '>' }} {{ 1 + 2 + 0.5 }} {{ 'ab'.find('', 2) }}",
       "a&lt;&&gt; 3.5 2"},
  });
}

TEST(Language, Access) {
  expect_outcomes({
      {"{{ ann.name }} {{ ann['age'] }} {{ numbers.0 }} {{ numbers[-1] }} {{ [[1, 2]].0.1 }}",
       "Ann 30 3 2 2"},
      {"[{{ numbers[9] }}{{ ann.height }}{{ none.x }}{{ none[0] }}{{ 'a'[5] }}{{ numbers['a'] }}]",
       "[]"},
      {"{{ schema['items'] }} {{ schema.items() }} {{ schema.items is callable }}",
       "key dict_items([('items', 'key')]) True"},
      {"{{ word[1] }} {{ word[-1] }} {{ word[1:3] }} {{ word[::-1] }} {{ word|length }}",
       "é 🙂 él 🙂olléh 6"},
      {"{{ numbers[1:] }} {{ numbers[:-1] }} {{ numbers[::2] }} {{ numbers[-9:9] }} {{ "
       "numbers[2:1] }}",
       "[1, 2] [3, 1] [3, 2] [3, 1, 2] []"},
      {"{{ numbers[1::-1] }} {{ numbers[:0:-1] }} {{ (1, 2)[none:1] }} {{ [][::-1] }}",
       "[1, 3] [2, 1] (1,) []"},
      {"{% set up = word.upper %}{{ up() }} {{ ann|attr('name') is defined }}", "HÉLLO🙂 False"},
      {"{{ numbers.append is defined }} {{ word.__class__ is defined }}", "False False"},
  });
}

TEST(Language, Loops) {
  expect_outcomes({
      {"{% for n in numbers %}{{ loop.index0, loop.index, loop.revindex0, loop.revindex }}{% "
       "endfor %}",
       "(0, 1, 2, 3)(1, 2, 1, 2)(2, 3, 0, 1)"},
      {"{% for n in numbers %}{{ loop.first, loop.last, loop.length }}{% endfor %}",
       "(True, False, 3)(False, False, 3)(False, True, 3)"},
      {"{% for n in numbers %}({{ loop.previtem }}|{{ loop.nextitem }}){% endfor %}",
       "(|1)(3|2)(1|)"},
      {"{% for n in [1, 1, 2] %}{{ loop.cycle('a', 'b') }}{{ loop.changed(n) }} {% endfor %}",
       "aTrue bFalse aTrue "},
      {"{% for n in numbers if n > 1 %}{{ n }}/{{ loop.length }}{{ loop.last }} {% endfor %}",
       "3/2False 2/2True "},
      {"{% set ns = namespace(on=true) %}{% for n in numbers if ns.on %}{{ n }}{% set ns.on = "
       "false %}{% endfor %}",
       "3"},
      {"{% for n in [] %}a{% else %}b{% endfor %}{% for n in nothing %}a{% else %}c{% endfor %}",
       "bc"},
      {"{% for n in numbers %}{% break %}{% else %}no pass ended{% endfor %}", "no pass ended"},
      {"{% for k, v in ann.items() %}{{ k }}={{ v }} {% endfor %}{% for k in ann %}{{ k }}{% "
       "endfor %}",
       "name=Ann age=30 nameage"},
      {"{% for a, (b, c) in [[1, 'xy']] %}{{ a }}{{ b }}{{ c }}{% endfor %}", "1xy"},
      {"{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n > 3 %}{% break %}{% endif "
       "%}{{ n }}{% endfor %}",
       "023"},
      {"{% for n in numbers %}{% set x %}{% continue %}{% endset %}{{ n }}{% endfor %}done",
       "done"},
      {"{% for a in 'xy' %}{% for b in 'z' %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor "
       "%}",
       "1112"},
      {"{% for n in [1, [2, [3]]] recursive %}{{ loop(n) if n is iterable else (n, loop.depth) "
       "}}{% endfor %}",
       "(1, 1)(2, 2)(3, 3)"},
      {"{{ range(3)|list }} {{ range(1, 7, 2)|list }} {{ range(3, 0, -1)|list }} {{ range(-1)|list "
       "}}",
       "[0, 1, 2] [1, 3, 5] [3, 2, 1] []"},
  });
}

TEST(Language, Scopes) {
  expect_outcomes({
      {"{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}",
       "1311121"},
      {"{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set word = word|upper %}{{ word }}",
       "1HÉLLO🙂"},
      {"{% set ns = namespace({'a': 1}, b=2) %}{% for n in numbers %}{% set ns.a = ns.a + n %}{% "
       "endfor %}{{ ns }}",
       "<Namespace {'a': 7, 'b': 2}>"},
      {"{% set a, b = 1, 2 %}{% set a, b = b, a %}{{ a }}{{ b }}", "21"},
      {"{% set x %} a{{ 1 }} {% endset %}{% set y|trim|upper %} b {% endset %}[{{ x }}{{ y }}]",
       "[ a1 B]"},
      {"{% set a = 1 %}{% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{{ b }}", "211"},
      {"{% filter upper|replace('A', '-') %}a{{ 'b' }}{% endfilter %}", "-B"},
      {"{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}[{{ x }}]", "1[]"},
  });
}

TEST(Language, Macros) {
  expect_outcomes({
      {"{% macro m(a, b=a + 1) %}{{ a }}{{ b }}{% endmacro %}{{ m(1) }} {{ m(1, 5) }} {{ m(b=2, "
       "a=3) }}",
       "12 15 32"},
      {"{% macro m(word) %}{{ word is defined }}{% endmacro %}{{ m() }} {{ m(1)|lower }}",
       "False true"},
      {"{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, x=3) }} {{ m(*numbers, "
       "**ann) }}",
       "(2,){'x': 3} (1, 2){'name': 'Ann', 'age': 30}"},
      {"{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(3) }}", "3210"},
      {"{% macro m() %}{{ late }}{{ n }}{% endmacro %}{% set late = 1 %}{% for n in [2] %}{{ m() "
       "}}{% endfor %}",
       "1"},
      {"{% for n in numbers %}{% macro m() %}{{ n }}{{ loop.index }}{% endmacro %}{{ m() }}{% "
       "endfor %}",
       "311223"},
      {"{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(x, y=2) m() %}{{ x }}{{ y }}{% "
       "endcall %}",
       "<12>"},
      {"{% macro m() %}{{ caller is defined }}{% endmacro %}{{ m() }}", "False"},
  });
}

}  // namespace
}  // namespace baton::jinja::test
