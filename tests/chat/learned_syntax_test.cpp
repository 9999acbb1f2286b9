// Templates with markers that no table has.

#include "read_every_way.h"

namespace baton::chat {
namespace {

struct Invented {
  const char* thought;  // of `m`
  const char* calls;    // of `m.tool_calls`
  std::vector<std::string> tokens;
};

const std::vector<Invented> templates{
    {"<ponder>{{ m.reasoning }}</ponder>",
     "{% for c in m.tool_calls %}<act>{{ {'tool': c.function.name, 'input': c.function.arguments} "
     "| tojson }}</act>\n{% endfor %}",
     {"<ponder>", "</ponder>", "<act>", "</act>"}},
    {"◁mull▷\n{{ m.reasoning }}\n◁/mull▷\n\n",
     "<calls>\n{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% "
     "endfor %}</calls>",
     {"◁mull▷", "◁/mull▷"}},
    {"<|lane|>inner\n{{ m.reasoning }}<|/lane|>",
     "<|uses|>{% for c in m.tool_calls %}<|use|>{{ c.function.name }}<|with|>{{ "
     "c.function.arguments | tojson }}<|done|>{% endfor %}<|/uses|>",
     {"<|lane|>", "<|/lane|>", "<|uses|>", "<|use|>", "<|with|>", "<|done|>", "<|/uses|>"}},
    {"[MUSE]{{ m.reasoning }}[/MUSE]",
     "{% for c in m.tool_calls %}\nAction: {{ c.function.name }}\nInput: {{ c.function.arguments | "
     "tojson }}\n{% endfor %}",
     {"[MUSE]", "[/MUSE]"}},
    {"<why>{{ m.reasoning }}</why>",
     "{% for c in m.tool_calls %}<x:call>\n<fn={{ c.function.name }}>\n{% for k, v in "
     "c.function.arguments.items() %}<arg={{ k }}>\n{{ v if v is string else v | tojson "
     "}}\n</arg>\n{% endfor %}</fn>\n</x:call>\n{% endfor %}",
     {"<x:call>", "</x:call>"}},
    {"<why>{{ m.reasoning }}</why>",
     "<do>{% for c in m.tool_calls %}<run tool=\"{{ c.function.name }}\">{% for k, v in "
     "c.function.arguments.items() %}<in key=\"{{ k }}\" as=\"{{ 'raw' if v is string else 'json' "
     "}}\">{{ v if v is string else v | tojson }}</in>{% endfor %}</run>{% endfor %}</do>",
     {"<do>", "</do>"}},
    {"<why>{{ m.reasoning }}</why>",
     "{% macro f(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}{% for k, x "
     "in v.items() %}{{ k }}:{{ f(x) }}{{ '' if loop.last else ',' }}{% endfor %}}{% elif v is "
     "sequence %}[{% for x in v %}{{ f(x) }}{{ '' if loop.last else ',' }}{% endfor %}]{% else "
     "%}{{ v | tojson }}{% endif %}{% endmacro %}"
     "{% for c in m.tool_calls %}<start_call>call:{{ c.function.name }}{{ f(c.function.arguments) "
     "}}<end_call>{% endfor %}",
     {"<start_call>", "<end_call>", "<q>"}}};

std::unique_ptr<Model> load(const std::string& source, std::vector<std::string> tokens = {}) {
  const test::TempDir folder;
  folder.write("template", source);
  tokens.emplace_back("<|over|>");
  return load_byte_model(tokens, {.template_file = folder.path() / "template"});
}

std::string template_with(std::string_view thought, std::string_view calls) {
  return fmt::format(
      "{{{{ tools | tojson }}}}{{% for m in messages %}}<|turn|>{{{{ m.role }}}}\n"
      "{{% if m.reasoning %}}{}{{% endif %}}{{{{ m.content }}}}{{% if m.tool_calls %}}{}{{% endif "
      "%}}<|over|>"
      "{{% endfor %}}{{% if add_generation_prompt %}}<|turn|>assistant\n{{% endif %}}",
      thought, calls);
}

TEST(LearnedSyntax, ReadsBackWhatItsTemplateWrites) {
  JsonParser parser;
  const Json sample = value_or_throw(parser.parse(R"({
    "tool": {"function": {"name": "f", "parameters": {"properties": {"s": {"type": "string"}}}}},
    "first": {"s": "007", "n": [7, "}"]}, "second": {}})"));
  for (const auto& [thought, calls, tokens] : templates) {
    for (const bool are_special : {false, true}) {
      SCOPED_TRACE(calls);
      const auto model =
          load(template_with(thought, calls), are_special ? tokens : std::vector<std::string>());
      EXPECT_EQ(model->reasoning_format(), "learned");
      EXPECT_EQ(model->tool_format(), "learned");
      Conversation conversation{.messages = {{"user", {"Q"}}}, .tools = {sample["tool"]}};
      const PromptText prompt = model->render(conversation, {});
      const ReplyPlan plan = model->plan_reply(conversation, prompt);
      conversation.messages.push_back(
          {.role = "assistant",
           .text_parts = {"On it."},
           .reasoning = "Hm.",
           .tool_calls = {{"a", "f", sample["first"]}, {"b", "f", sample["second"]}}});
      conversation.add_generation_prompt = false;
      const std::string output = model->render(conversation, {}).text.substr(prompt.text.size());
      const Reply reply = read_every_way(*model, plan, model->encode_raw(output, ""));
      std::string read = describe(reply);
      std::erase(read, ' ');
      EXPECT_EQ(read, R"(reasoning[Hm.]content[Onit.]f({"s":"007","n":[7,"}"]})f({}))") << output;
    }
  }
}

TEST(LearnedSyntax, FindsReasoningInAPromptThatTurnsItOff) {
  const auto model = load(
      "{% for m in messages %}<|turn|>{{ m.content }}{% endfor %}<|turn|>"
      "{{ '<ponder>' if enable_thinking else '<ponder></ponder>' }}");
  const Conversation conversation{.messages = {{"user", {"Q"}}}, .enable_thinking = true};
  const ReplyPlan plan = model->plan_reply(conversation, model->render(conversation, {}));
  EXPECT_EQ(describe(read_every_way(*model, plan, model->encode_raw("Hm.</ponder>Blue.", ""))),
            "reasoning[Hm.] content[Blue.]");
}

TEST(LearnedSyntax, FindsReasoningInATagThatOnlyThePromptOpens) {
  const auto model = load(
      "{% for m in messages %}<turn>{{ m.content }}{% endfor %}"
      "{{ '<turn><thought>\n' if add_generation_prompt }}");
  const Conversation conversation{.messages = {{"user", {"Q"}}}};
  const ReplyPlan plan = model->plan_reply(conversation, model->render(conversation, {}));
  EXPECT_EQ(describe(read_every_way(*model, plan, model->encode_raw("Hm.</thought>Blue.", ""))),
            "reasoning[Hm.] content[Blue.]");
}

TEST(LearnedSyntax, IsHermesIfThePromptAsksForThatAndTheHistoryHasNoCalls) {
  const auto model = load(R"(Write <tool_call>{"name": ..., "arguments": ...}</tool_call>. )" +
                          template_with("", ""));
  EXPECT_EQ(model->tool_format(), "hermes");
}

TEST(LearnedSyntax, IsNotGuessedWhereAnAnswerCouldPassForACall) {
  for (const char* calls :
       {"{% for c in m.tool_calls %}{{ c.function.name }}\n{{ c.function.arguments | tojson }}{% "
        "endfor %}",
        "<py>{% for c in m.tool_calls %}{{ c.function.name }}({% for k, v in "
        "c.function.arguments.items() %}{{ k }}={{ v }}, {% endfor %}){% endfor %}</py>"}) {
    const auto model = load(template_with("", calls));
    EXPECT_EQ(model->tool_format(), std::nullopt) << calls;
    EXPECT_EQ(model->reasoning_format(), std::nullopt);
  }
}

}  // namespace
}  // namespace baton::chat
