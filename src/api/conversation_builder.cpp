#include "conversation_builder.h"

#include "blank.h"

namespace baton::api {

void refuse_if_set(const JsonFields& body, std::string_view key, std::string_view reason) {
  if (!is_blank(body[key])) body.reject(key, fmt::format("is not supported: {}", reason));
}

generation::Constraint read_schema(const JsonFields& format) {
  if (!format.object("schema")) format.reject("schema", "is required");
  return {generation::Constraint::Kind::json_schema, format["schema"].text(), format.path()};
}

ConversationBuilder::ConversationBuilder(const JsonFields& body, const chat::Model& model,
                                         chat::FieldNames fields)
    : habits_(model.habits()) {
  conversation().fields = fields;
  read_template_arguments(body, conversation());
  tool_writer_.begin_array();
}

void ConversationBuilder::add_instructions(std::string_view text) {
  if (text.empty()) return;
  const bool is_at_start =
      messages_.empty() || (messages_.size() == 1 && messages_[0].role == "system");
  if (!is_at_start && !habits_.keeps_later_system_messages) return add_user({text});
  last_of("system").text_parts.push_back(text);
}

void ConversationBuilder::add_user(ContentPart part) {
  const bool joins_result =
      !habits_.takes_user_after_result && !messages_.empty() && messages_.back().role == "tool";
  add_part(last_of(joins_result ? "tool" : "user"), std::move(part));
}

void ConversationBuilder::add_reasoning(std::string_view text) {
  if (text.empty()) return;
  last_of("assistant");
  (reasonings_.back() += reasonings_.back().empty() ? "" : "\n") += text;
}

void ConversationBuilder::add_result(std::string_view call_id, std::vector<ContentPart> content) {
  chat::Message& message = add_message("tool");
  message.tool_call_id = call_id;
  for (ContentPart& part : content) add_part(message, std::move(part));
}

// Templates print a tool as JSON, in the shape that a chat gives it.
void ConversationBuilder::add_tool(const FunctionTool& tool) {
  JsonWriter& json = tool_writer_;
  json.begin_object().field("type", "function").key("function").begin_object();
  json.field("name", tool.name).field("description", tool.description);
  json.key("parameters")
      .raw(tool.parameters.empty() ? R"({"type":"object","properties":{}})" : tool.parameters);
  if (tool.is_strict) json.field("strict", true);
  json.end_object().end_object();
}

// Agents ask for levels that only their makers' models have.
void ConversationBuilder::set_effort(std::string_view effort) {
  api::set_effort(effort == "max" || effort == "xhigh" ? "high" : effort, conversation());
}

Input ConversationBuilder::finish() && {
  auto image = input_.images.begin();
  for (std::size_t index = 0; index < messages_.size(); ++index) {
    chat::Message& message = messages_[index];
    if (!reasonings_[index].empty()) message.reasoning = keep(std::move(reasonings_[index]));
    while (image != input_.images.end() && image->message < index) ++image;
    const bool has_image = image != input_.images.end() && image->message == index;
    if (has_image || message.text_parts.size() == 1) continue;
    std::string joined;
    for (const std::string_view part : message.text_parts)
      (joined += joined.empty() ? "" : "\n") += part;
    message.text_parts = {keep(std::move(joined))};
  }
  if (!input_.images.empty()) input_.media_field = input_.images[0].field;

  tool_writer_.end_array();
  const Result<Json> tools = input_.tools.emplace().parse(tools_);
  if (!tools) reject_field("tools", "is " + tools.error().message);
  conversation().tools = tools->items();
  if (conversation().tools.size() > kMaxItems)
    reject_field("tools", fmt::format("must have at most {} entries", kMaxItems));
  check_conversation(conversation());
  return std::move(input_);
}

chat::Message& ConversationBuilder::add_message(std::string_view role) {
  if (messages_.size() == kMaxItems)
    reject_field(conversation().fields.messages,
                 fmt::format("must have at most {} turns", kMaxItems));
  reasonings_.emplace_back();
  return messages_.emplace_back(chat::Message{.role = role, .field = field_});
}

chat::Message& ConversationBuilder::last_of(std::string_view role) {
  return messages_.empty() || messages_.back().role != role ? add_message(role) : messages_.back();
}

// `message` is the last one.
void ConversationBuilder::add_part(chat::Message& message, ContentPart part) {
  if (!part.image_field.empty()) {
    input_.images.push_back({messages_.size() - 1, message.text_parts.size(),
                             std::exchange(part.text, ""), std::move(part.image_field)});
  }
  message.text_parts.push_back(part.text);
}

}  // namespace baton::api
