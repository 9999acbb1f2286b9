#include "message_values.h"

#include "json_text.h"

namespace baton::chat {

using jinja::Origin;
using jinja::Value;

Value MessageValues::list_of(std::span<const Message> messages) {
  ArenaVector<Value> values;
  values.reserve(messages.size());
  for (const Message& message : messages) values.push_back(to_value(message));
  return Value::list(std::move(values));
}

Origin MessageValues::origin_if(bool is_untrusted) const {
  return style_.protects && is_untrusted ? Origin::user : Origin::trusted;
}

Value MessageValues::to_value(const Message& message) {
  const Origin origin = origin_if(!is_trusted_role(message.role));
  fields_.clear();
  fields_.emplace_back("role", Value::view(message.role));
  fields_.emplace_back("content", content(message, origin));
  if (!message.tool_calls.empty()) fields_.emplace_back("tool_calls", tool_calls(message));
  const auto add = [&](std::string_view key, std::optional<std::string_view> text, Origin whose) {
    if (text) fields_.emplace_back(key, Value::view(*text, whose));
  };
  add("reasoning", message.reasoning, origin);
  add("reasoning_content", message.reasoning, origin);
  add("tool_call_id", message.tool_call_id, origin);
  add("name", message.name, origin_if(true));
  return Value::object(fields_);
}

Value MessageValues::content(const Message& message, Origin origin) const {
  // Even templates that take parts print a tool's result as it is, and some index the first part.
  const bool is_only_calls = message.text_parts.empty() && !message.tool_calls.empty();
  const bool has_images = conversation_.shows_images && !message.attachments.empty();
  const bool as_parts = has_images || (style_.takes_content_parts && message.role != "tool" &&
                                       !is_only_calls && !style_.text_roles.contains(message.role));
  if (!as_parts && message.text_parts.size() == 1)
    return Value::view(message.text_parts[0], origin);
  if (!as_parts) return Value::string(message.joined_text("\n"), origin);

  ArenaVector<Value> parts;
  parts.reserve(message.text_parts.size());
  for (const std::string_view text : message.text_parts) {
    parts.push_back(
        Value::object({{"type", Value::view("text")}, {"text", Value::view(text, origin)}}));
  }
  for (const Attachment& image : message.attachments) {
    if (has_images) parts[image.part] = Value::object({{"type", Value::view("image")}});
  }
  return Value::list(std::move(parts));
}

Value MessageValues::tool_calls(const Message& message) {
  const Origin origin = origin_if(true);
  ArenaVector<Value> calls;
  calls.reserve(message.tool_calls.size());
  for (const ToolCall& call : message.tool_calls) {
    const std::array<Value::Member, 3> fields{
        {{"id", Value::view(call.id.value_or(""), origin)},
         {"type", Value::view("function")},
         {"function", Value::object({{"name", Value::view(call.name, origin)},
                                     {"arguments", arguments_of(call)}})}}};
    calls.push_back(Value::object(std::span(fields).subspan(call.id ? 0 : 1)));
  }
  return Value::list(std::move(calls));
}

Value MessageValues::arguments_of(const ToolCall& call) {
  if (!parser_) parser_.emplace();
  const Origin origin = origin_if(true);
  if (conversation_.has_text_arguments) {
    const Json arguments = arguments_object(call, *parser_);
    return Value::string(arguments.is_set() ? python_json(arguments) : "{}", origin);
  }
  if (call.arguments.is_object()) return Value::view_json(call.arguments, origin);
  // A rendering that resumes never looks at the earlier calls.
  return Value::lazy_object(call.arguments_text, origin, *parser_);
}

}  // namespace baton::chat
