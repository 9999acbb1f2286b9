// A Jinja template, which is parsed and rendered.

#include "baton/jinja/template.h"

#include "baton/base/json.h"

#include "fuzzer.h"
#include "support/resuming_renderer.h"

namespace baton::fuzz {
namespace {

constexpr jinja::Limits kTemplateLimits{.max_steps = 100'000, .max_bytes = 1 << 20};

// Either way may run into a limit that the other stays under.
void check_resuming(const jinja::Template& parsed, jinja::Variables variables) {
  jinja::test::ResumingRenderer renderer(parsed, kTemplateLimits);
  const jinja::Value turn = variables[0].second;
  ArenaVector<jinja::Value> messages;
  for (int day = 1; day <= 6; ++day) {
    messages.push_back(turn.items()[day % 3 == 0 ? 1 : 0]);
    variables[0].second = jinja::Value::list(messages);
    const std::string whole = renderer.render_whole(variables, {.tm_mday = day});
    const std::string resumed = renderer.render(variables, {.tm_mday = day});
    const auto is_over_limit = [](std::string_view text) {
      return text.starts_with("error: ") && text.contains(" too m");
    };
    require(resumed == whole || is_over_limit(whole) || is_over_limit(resumed),
            "resuming changes no text");
  }
}

}  // namespace

void consume(std::string_view input) {
  if (!is_utf8(input)) return;  // A template file is checked when it is read.
  JsonParser parser;
  const Json values = value_or_throw(parser.parse(R"({
    "messages": [{"role": "user", "content": " a<b é\n"},
                 {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f"}}]}],
    "tools": [{"function": {"name": "f", "parameters": {"n": [1, -2.5, true]}}}],
    "add_generation_prompt": true})"));
  jinja::Variables variables;
  for (const auto& [name, value] : values.members())
    variables.emplace_back(name, jinja::Value::from_json(value, jinja::Origin::user));

  const auto parsed = value_or_throw(jinja::Template::parse(input));
  parsed.loops_over_message_content();
  check_resuming(parsed, variables);
  const auto rendered = value_or_throw(parsed.render(variables, {.tm_mday = 1}, kTemplateLimits));
  require(is_utf8(rendered.text), "the text is UTF-8");
  for (std::size_t end = 0; const ByteRange& range : rendered.user_text) {
    require(end <= range.begin && range.begin < range.end && range.end <= rendered.text.size(),
            "users' text is marked in order");
    end = range.end;
  }
}

}  // namespace baton::fuzz
