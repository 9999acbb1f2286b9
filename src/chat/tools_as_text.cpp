// Calls are written in Hermes's format, which most open models have seen in training.

#include <algorithm>
#include <array>

#include "baton/base/json_writer.h"
#include "baton/chat/control_tokens.h"

#include "json_text.h"
#include "mend_calls.h"

namespace baton::chat {
namespace {

void move_calls_into_text(Message& message, Conversation& conversation,
                          const ControlTokens& control_tokens) {
  JsonParser parser;
  std::string text;
  for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
    const Json arguments = arguments_object(call, parser);
    std::string json = R"({"name": )";
    append_json_string(json, call.name);
    json +=
        fmt::format(R"(, "arguments": {}}})", arguments.is_set() ? python_json(arguments) : "{}");
    text += fmt::format("{}<tool_call>\n{}\n</tool_call>", text.empty() ? "" : "\n",
                        control_tokens.broken_in(json));
  }
  conversation.append_text(message, {.text_parts = {conversation.keep(std::move(text))}}, "\n");
}

// SmolLM3's template obeys these anywhere in a system message, and a tool's text must not set them.
// With its slash escaped, the JSON means the same.
std::string without_template_switches(std::string_view json) {
  constexpr auto kSwitches =
      std::to_array<std::string_view>({"think", "no_think", "system_override"});
  std::string text;
  for (std::size_t slash = json.find('/'); slash != std::string_view::npos;
       slash = json.find('/')) {
    text += json.substr(0, slash);
    json.remove_prefix(slash + 1);
    const auto follows = [&](std::string_view word) { return json.starts_with(word); };
    text += std::ranges::any_of(kSwitches, follows) ? R"(\u002f)" : "/";
  }
  text += json;
  return text;
}

}  // namespace

void describe_tools(Conversation& conversation, std::string_view example_call,
                    const ControlTokens& control_tokens) {
  std::string text = "# Tools\n\nYou can call the functions below to answer the user.\n<tools>\n";
  for (const Json& tool : conversation.tools)
    text += control_tokens.broken_in(without_template_switches(python_json(tool))) + '\n';
  text += "</tools>\n\nTo call a function, write exactly this form, and wait for the result:\n";
  text += example_call;
  std::vector<Message>& messages = conversation.messages;
  if (!is_instructions(messages[0])) messages.insert(messages.begin(), {.role = "system"});
  // A chat that we have mended for an engine is read once more.
  if (messages[0].joined_text("").ends_with(text)) return;
  conversation.append_text(messages[0], {.text_parts = {conversation.keep(std::move(text))}},
                           "\n\n");
}

void turn_into_question(Message& result, Conversation& conversation) {
  Message question{.role = "user", .text_parts = {"<tool_response>"}, .field = result.field};
  conversation.append_text(question, std::move(result), "\n");
  conversation.append_text(question, {.text_parts = {"</tool_response>"}}, "\n");
  result = std::move(question);
}

void write_calls_as_text(Conversation& conversation, const TemplateHabits& habits,
                         const ControlTokens& control_tokens) {
  if (habits.writes_calls && habits.writes_results) return;
  for (Message& message : conversation.messages) {
    if (!message.tool_calls.empty()) move_calls_into_text(message, conversation, control_tokens);
    if (message.role == "tool" && !habits.writes_results) turn_into_question(message, conversation);
  }
}

}  // namespace baton::chat
