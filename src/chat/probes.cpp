#include "probes.h"

#include <algorithm>

#include "baton/base/clock.h"

#include "reply/parser.h"

namespace baton::chat {
namespace {

constexpr std::string_view kQuestion = "A sample question";
constexpr std::string_view kSample = R"({
  "tool": {"type": "function", "function": {"name": "probe", "description": "A sample tool",
    "parameters": {"type": "object", "required": [], "properties": {
      "a": {"type": "string", "description": "A"}, "b": {"type": "integer", "description": "B"}}}}},
  "arguments": {"a": "x", "b": 7}})";

// Empty if the format refuses it.
std::string render(const PromptFormat& format, const Conversation& conversation) {
  return catching([&] { return format.render(conversation, local_time()).text; }).value_or("");
}

bool reads_back(const CallSyntax& syntax, std::string_view text, Json arguments) {
  // Other families use the same inner tags in a section of another name.
  if (!syntax.needs_no_marker && !text.contains(trimmed(syntax.section_open))) return false;
  const Markup markup(nullptr, nullptr, &syntax, Markup::Specials::spelled);
  const ReplyPlan plan{
      .opening = ReplyPlan::Opening::answer, .reads_calls = true, .tools = {{"probe", {}}}};
  Reply reply;
  const auto parser = make_markup_parser(markup, plan, reply);
  parser->feed(text);
  parser->finish(false);
  JsonParser json;
  return std::ranges::any_of(reply.parts, [&](const ReplyPart& part) {
    return part.name == "probe" &&
           json.parse(part.text).value_or(Json()).text() == arguments.text();
  });
}

}  // namespace

const CallSyntax* detect_calls(const PromptFormat& format) {
  JsonParser parser;
  const Json sample = value_or_throw(parser.parse(kSample));
  Conversation conversation{.messages = {{.role = "user", .text_parts = {kQuestion}}},
                            .tools = {sample["tool"]}};
  const std::string prompt = render(format, conversation);
  conversation.add_generation_prompt = false;
  // Some templates write the name from the id, which Kimi's own ids hold.
  for (const std::string_view id : {"abcdefghi", "functions.probe:0"}) {
    conversation.messages.resize(1);
    conversation.messages.push_back(
        {.role = "assistant", .tool_calls = {{id, "probe", sample["arguments"]}}});
    const std::string whole = render(format, conversation);
    const std::size_t start = whole.starts_with(prompt) ? prompt.size() : whole.rfind(kQuestion);
    if (start == std::string::npos) continue;
    for (const CallSyntax& syntax : call_syntaxes()) {
      if (reads_back(syntax, std::string_view(whole).substr(start), sample["arguments"]))
        return &syntax;
    }
  }
  return nullptr;
}

const ReasoningSyntax* detect_reasoning(const PromptFormat& format) {
  for (const ReasoningSyntax& syntax : reasoning_syntaxes()) {
    if (format.mentions(syntax.open) || format.mentions(syntax.close)) return &syntax;
  }
  return nullptr;
}

std::string collect_markers(const PromptFormat& format) {
  JsonParser parser;
  const Json sample = value_or_throw(parser.parse(kSample));
  const ToolCall call{"abcdefghi", "probe", sample["arguments"]};
  const std::vector<Message> turns{
      {"system", {"A rule"}},
      {"user", {kQuestion}},
      {.role = "assistant", .reasoning = "A thought", .tool_calls = {call}},
      {.role = "tool", .text_parts = {"A result"}, .tool_call_id = call.id},
      {.role = "assistant", .text_parts = {"An answer"}, .reasoning = "A thought"},
      {"user", {kQuestion}}};
  std::string text;
  // Every stretch, since a template may refuse some.
  for (const auto first : {turns.begin(), turns.begin() + 1}) {
    for (auto last = turns.begin() + 2; last <= turns.end(); ++last) {
      for (const bool thinks : {false, true}) {
        text += render(
            format,
            {.messages = {first, last}, .tools = {sample["tool"]}, .enable_thinking = thinks});
      }
    }
  }
  for (const ReasoningSyntax& syntax : reasoning_syntaxes()) text += syntax.open + syntax.close;
  for (CallSyntax syntax : call_syntaxes())
    syntax.for_each_marker([&](const std::string& marker) { text += marker; });
  return text;
}

TemplateHabits detect_habits(const PromptFormat& format) {
  constexpr std::string_view kLast = "The latest words";
  constexpr std::string_view kReminder = "A reminder";
  JsonParser parser;
  const Json sample = value_or_throw(parser.parse(kSample));
  const ToolCall call{"abcdefghi", "probe", sample["arguments"]};
  const Message calls{.role = "assistant", .tool_calls = {call}};
  const Message result{.role = "tool", .text_parts = {kLast}, .tool_call_id = call.id};
  const auto after_question = [&](std::vector<Message> messages) {
    messages.insert(messages.begin(), {"user", {kQuestion}});
    return render(format, {.messages = std::move(messages)});
  };
  // At the very end it would stand inside the model's own turn.
  const auto stays_in_place = [&](const std::string& text) {
    return text.contains(kReminder) && text.find(kReminder) > text.find(kLast) &&
           !text.ends_with(kReminder);
  };

  const Message reminder{"system", {kReminder}};
  const bool stays_after_user =
      stays_in_place(after_question({{"assistant", {"An answer"}}, {"user", {kLast}}, reminder}));
  if (!after_question({calls, result}).contains(kLast)) return {stays_after_user};
  const Message two_calls{.role = "assistant", .tool_calls = {call, call}};
  return {
      .keeps_later_system_messages =
          stays_after_user && stays_in_place(after_question({calls, result, reminder})),
      .takes_user_after_result = !after_question({calls, result, {"user", {kReminder}}}).empty(),
      .takes_several_calls = !after_question({two_calls, result, result}).empty()};
}

}  // namespace baton::chat
