// A rendering that resumes is held equal to a whole one, as a conversation changes at random.

#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "render.h"
#include "support/resuming_renderer.h"

namespace baton::jinja::test {
namespace {

// What it defines changes in different ways as messages come and go.
constexpr std::string_view kPreamble = R"(
{%- set ns = namespace(count=0, role='', asked=-1, list=[], last=none, early=setting) %}
{%- set alias = ns %}
{%- set own = namespace(n=0) %}{% set twin = own if setting else namespace(n=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.asked = loop.index0 %}{% endif %}{% endfor %}
{%- set total = messages|length %}
{%- set rest, most = messages[1:], messages[:-2] %}
{%- set shifted = messages[setting:] %}
{%- set one = [1] %}{% set other = one if setting else [1] %}
{%- set comma, colours = joiner(), cycler('a', 'b', 'c') %}
{%- set roles = messages|map(attribute='role') %}
{%- set chosen = namespace if setting else dict %}
{%- macro show(m, end=setting) %}{{ m.content }}{{ end }}{% endmacro %}
{%- macro count() %}{% set ns.count = ns.count + 1 %}{{ ns.count }}{% endmacro %}
{%- macro size() %}{{ messages|length }}{% endmacro %}
{%- macro change(space) %}{% set space.count = space.count + 1 %}{% endmacro %}
{%- if setting %}{% macro either() %}a{% endmacro %}{% else %}{% macro either() %}b{% endmacro %}{% endif %}
{{- heading }})";

// Bodies whose passes before a message are the same once more messages follow.
constexpr auto kResumable = std::to_array<std::string_view>({
    "{{ m.role }}: {{ m.content }}",
    "{{ m.call|tojson }}",
    "{{ loop.index }}{{ loop.first }}{{ loop.last }}",
    "{{ loop.previtem }}{{ loop.nextitem }}",
    "{{ setting }}{{ text }}",
    "{{ show(m) }}",
    "{{ either() }}",
    "{{ chosen() }}",
    "{{ count() }}",
    "{{ ns.role }}{% set ns.role = m.content %}",
    "{{ ns.role }}{% set ns.role = ns.role[:1] + '-' + m.content %}",
    "{{ ns.last }}{% set ns.last = m if m.role == 'tool' else none %}",
    "{{ ns.early }}{% set ns.early = m.role == 'tool' %}",
    "{{ ns.count }}{% set alias.count = alias.count + 2 %}",
    "{{ twin.n }}{% set own.n = own.n + 1 %}",
    "{{ loop.index0 > twin.n }}{% set own.n = own.n + 2 %}",
    "{{ loop.index0 > ns.asked }}",
    "{{ ns.asked + 1 >= loop.index }}",
    "{{ loop.index0 + 2 == total }}",
    "{{ loop.index - 1 < total - 3 }}",
    "{{ loop.index0 == messages|length - 3 }}",
    "{{ loop.index0 > ns.count }}{% set alias.count = alias.count + m.content|length %}",
    "{{ messages[0].content }}{{ loop.first or messages[loop.index0 - 1].role }}",
    "{{ loop.last or messages[loop.index0 + 1].content }}",
    "{{ loop.first or most[loop.index0 // 2] }}{{ shifted[0] }}",
    "{% for c in m.content %}{{ loop.length }}{{ loop.revindex }}{% endfor %}",
    "{% set local = namespace(a=1) %}{% set local.a = m.role %}{{ local.a }}",
    "{% if m.role == 'tool' %}{% continue %}{% endif %}{{ m.content }}",
    "{% if m.content == 'stop' %}{% break %}{% endif %}{{ m.content }}",
    "{{ raise_exception('no') if m.content == 'stop' }}",
    "{{ m.content|select('eq', text)|list }}",
});

// These look further, or keep a state that no checkpoint holds.
constexpr auto kOthers = std::to_array<std::string_view>({
    "{{ loop.length }}",
    "{{ loop.revindex0 }}",
    "{{ loop['length'] }}",
    "{{ loop.changed(m.role) }}",
    "{% set outer = loop %}{{ outer.length }}",
    "{% for c in range(loop.revindex) %}{{ loop.index }}{% endfor %}",
    "{% for c in '' %}{{ loop.index }}{% else %}{{ loop.length }}{% endfor %}",
    "{% for c in 'abc' %}{{ loop.index0 + 9 > total }}{% endfor %}",
    "{% macro f(loop) %}{{ loop.index0 < total }}{% endmacro %}{{ f({'index0': 9}) }}",
    "{{ total }}",
    "{{ size() }}",
    "{{ ns.asked }}",
    "{{ loop.index0 * 3 > total }}",
    "{{ loop.index0 < total < 9 }}",
    "{{ messages[-1].content }}",
    "{{ messages[loop.index0 - 1].content }}",
    "{{ messages[loop.index0 + 2] }}",
    "{{ messages[loop.index0 + 2] if m.role == 'tool' }}",
    "{{ rest[loop.index0 + 1] }}",
    "{{ most[loop.index0] }}",
    "{{ most[loop.index0] if m.role == 'tool' }}",
    "{{ messages['count'](m) }}",
    "{{ messages[loop.index:]|length }}",
    "{{ strftime_now('%d') }}",
    "{{ comma() }}",
    "{{ colours.next() }}",
    "{{ roles|first }}",
    "{{ change(ns) }}{{ ns.early }}",
    "{{ ns.new }}{% set ns.new = m.role %}",
    "{{ ns.list }}{{ ns.list.append(m.role) }}",
    "{{ one is sameas other }}",
    "{{ [one]|select('sameas', other)|list }}",
    "{% set name = 'same' ~ 'as' %}{{ [one]|select(name, other)|list }}",
});

constexpr auto kLoops = std::to_array<std::string_view>(
    {"messages", "rest", "most", "shifted", "messages[::-1]", "messages if m.role != 'tool'"});

class ChangingConversation {
 public:
  explicit ChangingConversation(unsigned seed) : random_(seed) {}

  void change() {
    const std::size_t kind = below(24);
    if (kind == 0 && !messages_.empty()) messages_[below(messages_.size())] = new_message();
    if (kind == 1) setting_ = 1 - setting_;
    if (kind == 2) ++now_.tm_mday;
    if (kind == 3) text_ = new_text();
    if (kind == 4) heading_ = new_text();
    if (kind > 18 || messages_.size() > 14)
      messages_.resize(messages_.size() - below(messages_.size() / 2 + 1));
    for (std::size_t added = below(3); added > 0; --added) messages_.push_back(new_message());
  }

  Variables variables() const {
    return {{"messages", Value::list(messages_)},
            {"setting", Value::integer(setting_)},
            {"text", text_},
            {"heading", heading_}};
  }
  const std::tm& now() const { return now_; }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  Origin new_origin() { return below(2) == 0 ? Origin::user : Origin::trusted; }

  Value new_text() {
    const char* text = below(40) == 0 ? "stop" : std::array{"", "a", "bb"}[below(3)];
    return Value::view(text, new_origin());
  }

  Value new_message() {
    const char* json = std::array{R"({"a": 1})", R"({"a": "b"})", "[1]"}[below(3)];
    return Value::object({{"role", Value::view(std::array{"user", "assistant", "tool"}[below(3)])},
                          {"content", new_text()},
                          {"call", Value::lazy_object(json, new_origin(), parser_)}});
  }

  std::mt19937 random_;
  JsonParser parser_;
  ArenaVector<Value> messages_;
  int setting_ = 0;
  Value text_ = new_text();
  Value heading_ = new_text();
  std::tm now_{.tm_mday = 1};
};

// Returns how many renderings resumed.
int expect_whole_texts(std::string_view loop, std::string_view body, unsigned seed, int turns) {
  const std::string source =
      fmt::format("{}{{% for m in {} %}}{}|{{% endfor %}}{{{{ ns }}}}", kPreamble, loop, body);
  ResumingRenderer renderer(value_or_throw(Template::parse(source)), {.changes_kept_lists = true},
                            seed % 3 == 0 ? 400 : 1);
  ChangingConversation conversation(seed);
  for (int turn = 0; turn < turns && !testing::Test::HasFailure(); ++turn) {
    conversation.change();
    const Variables variables = conversation.variables();
    EXPECT_EQ(renderer.render(variables, conversation.now()),
              renderer.render_whole(variables, conversation.now()))
        << "for m in " << loop << ": " << body;
  }
  return renderer.resumed();
}

TEST(Resume, ALoopThatLooksNoFurtherThanTheNextMessageIsResumed) {
  for (unsigned seed = 0; const std::string_view body : kResumable) {
    EXPECT_GT(expect_whole_texts("messages", body, ++seed, 300), 60) << body;
    for (const std::string_view loop : kLoops) expect_whole_texts(loop, body, ++seed, 50);
  }
}

TEST(Resume, ALoopThatLooksFurtherStillGivesTheWholeText) {
  for (unsigned seed = 0; const std::string_view body : kOthers) {
    for (int round = 0; round < 3; ++round) expect_whole_texts("messages", body, ++seed, 100);
    for (const std::string_view loop : kLoops) expect_whole_texts(loop, body, ++seed, 50);
  }
}

TEST(Resume, SoDoesAnyMixtureOfThem) {
  std::mt19937 random(1);
  const auto any_of = [&](const auto& all) { return std::string(all[random() % all.size()]); };
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::string body = any_of(kResumable) + any_of(kResumable);
    if (seed % 4 == 0) body += "{% if m.content == 'a' %}" + any_of(kOthers) + "{% endif %}";
    if (seed % 4 == 1) body += "{% endfor %}{% for m in messages %}" + any_of(kResumable);
    expect_whole_texts(any_of(kLoops), body, seed, 40);
  }
}

TEST(Resume, NothingIsSharedBetweenSalts) {
  ResumingRenderer renderer(
      value_or_throw(Template::parse("{% for m in messages %}{{ m }}{% endfor %}")));
  const Variables variables = variables_from(R"({"messages": [1, 2, 3]})");
  for (const char* salt : {"ours", "theirs"}) renderer.render(variables, {}, salt);
  EXPECT_EQ(renderer.resumed(), 0);
  EXPECT_EQ(renderer.render(variables, {}, "ours"), "123");
  EXPECT_EQ(renderer.resumed(), 1);
}

}  // namespace
}  // namespace baton::jinja::test
