#include "baton/chat/chat_template.h"

namespace baton::chat {
namespace {

using jinja::Origin;
using jinja::Value;

std::string join_lines(std::span<const std::string_view> parts) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += '\n';
    text += parts[i];
  }
  return text;
}

Value content_parts(const Message& message, Origin origin) {
  std::vector<Value> parts;
  parts.reserve(message.text_parts.size());
  for (const std::string_view text : message.text_parts) {
    parts.push_back(
        Value::object({{"type", Value::string("text")}, {"text", Value::string(text, origin)}}));
  }
  return Value::list(std::move(parts));
}

// Templates want an object. A call that was cut short must not make every later turn fail.
Value parsed_arguments(Json arguments) {
  JsonParser parser;
  if (const auto text = arguments.string()) arguments = parser.parse(*text).value_or(Json());
  return arguments.is_object() ? Value::from_json(arguments) : Value::object({});
}

Value tool_calls(const Message& message) {
  std::vector<Value> calls;
  for (const ToolCall& call : message.tool_calls) {
    jinja::Variables fields;
    if (call.id) fields.emplace_back("id", Value::string(*call.id));
    fields.emplace_back("type", Value::string("function"));
    fields.emplace_back("function",
                        Value::object({{"name", Value::string(call.name)},
                                       {"arguments", parsed_arguments(call.arguments)}}));
    calls.push_back(Value::object(std::move(fields)));
  }
  return Value::list(std::move(calls));
}

// An empty list is no tools: some templates print their tool instructions for any list.
Value tools(const Conversation& conversation) {
  if (conversation.tools.empty()) return Value::none();
  std::vector<Value> list;
  list.reserve(conversation.tools.size());
  for (const Json& tool : conversation.tools) list.push_back(Value::from_json(tool));
  return Value::list(std::move(list));
}

}  // namespace

Result<ChatTemplate> ChatTemplate::parse(std::string_view source, jinja::Variables special_tokens) {
  auto parsed = jinja::Template::parse(source);
  if (!parsed) return std::unexpected(parsed.error());
  ChatTemplate chat_template(std::move(*parsed), std::move(special_tokens));
  chat_template.knows_developer_role_ =
      source.contains("'developer'") || source.contains("\"developer\"");
  return chat_template;
}

Result<jinja::Rendered> ChatTemplate::render(const Conversation& conversation,
                                             const std::tm& now) const {
  std::vector<Value> messages;
  messages.reserve(conversation.messages.size());
  for (const Message& message : conversation.messages) messages.push_back(to_value(message));

  jinja::Variables variables = special_tokens_;
  variables.emplace_back("documents", Value::none());
  for (const auto& [name, value] : conversation.template_arguments) {
    variables.emplace_back(name, Value::from_json(value));
  }
  variables.emplace_back("messages", Value::list(std::move(messages)));
  variables.emplace_back("tools", tools(conversation));
  variables.emplace_back("add_generation_prompt",
                         Value::boolean(conversation.add_generation_prompt));

  auto rendered = template_.render(variables, now);
  if (!rendered) {
    return std::unexpected(Error{ErrorKind::invalid,
                                 "the model's chat template failed: " + rendered.error().message,
                                 "messages"});
  }
  return rendered;
}

Value ChatTemplate::to_value(const Message& message) const {
  // The application writes system turns and the model wrote assistant turns. The rest is anyone's.
  const Origin origin =
      message.role == "user" || message.role == "tool" ? Origin::user : Origin::trusted;
  const bool becomes_system = message.role == "developer" && !knows_developer_role_;

  jinja::Variables fields;
  fields.emplace_back("role", Value::string(becomes_system ? "system" : message.role));
  fields.emplace_back("content", takes_content_parts_
                                     ? content_parts(message, origin)
                                     : Value::string(join_lines(message.text_parts), origin));
  if (!message.tool_calls.empty()) fields.emplace_back("tool_calls", tool_calls(message));
  const auto add = [&](const char* key, std::optional<std::string_view> text) {
    if (text) fields.emplace_back(key, Value::string(*text, origin));
  };
  add("reasoning", message.reasoning);
  add("reasoning_content", message.reasoning);
  add("tool_call_id", message.tool_call_id);
  add("name", message.name);
  return Value::object(std::move(fields));
}

}  // namespace baton::chat
