#include "conversation_builder.h"

#include "baton/base/text.h"

#include "blank.h"
#include "unreadable_parts.h"

namespace baton::api {

void refuse_if_set(const JsonFields& body, std::string_view key, std::string_view reason) {
  if (!is_blank(body[key])) body.reject(key, fmt::format("is not supported: {}", reason));
}

generation::Constraint read_schema(const JsonFields& format) {
  if (!format.object("schema")) format.reject("schema", "is required");
  return {generation::Constraint::Kind::json_schema, format["schema"].text(), format.path()};
}

ConversationBuilder::ConversationBuilder(const JsonFields& body, Target target,
                                         chat::FieldNames fields)
    : target_(target), habits_(target.model.habits(!is_blank(body["tools"]))) {
  conversation().fields = fields;
  read_template_arguments(body, conversation());
  tool_writer_.begin_array();
}

void ConversationBuilder::add_instructions(std::string_view text) {
  if (text.empty()) return;
  const bool is_at_start =
      messages_.empty() || (messages_.size() == 1 && messages_[0].role == "system");
  std::string_view role = is_at_start || habits_.keeps_later_system_in_place ? "system" : "user";
  // As mend_history does it.
  if (role == "user" && messages_.back().role == "tool" && habits_.forgets_thoughts_at_a_question)
    role = "tool";
  last_of(role).text_parts.push_back(text);
}

void ConversationBuilder::add_user(ContentPart part) {
  last_user_field_ = field_;
  add_part(last_of("user"), std::move(part));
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

void ConversationBuilder::skip_hosted_tool(const JsonFields& tool) {
  hosted_tools_.push_back(tool);
}

// With no tool to call, the model would make its results up, and the client show them as real.
void ConversationBuilder::refuse_lone_hosted_tools() {
  const chat::ToolUse& use = conversation().tool_use;
  for (const JsonFields& tool : hosted_tools_) {
    const std::string_view type = tool.required_string("type");
    const bool is_forced = use.allowed.contains(tool.string("name").value_or(type));
    if (use.choice == chat::ToolChoice::none || (!is_forced && !conversation().tools.empty()))
      continue;
    tool.reject("type",
                fmt::format("is {}, a hosted tool, which this server cannot run", excerpt(type)));
  }
}

Input ConversationBuilder::finish() && {
  tool_writer_.end_array();
  set_tools(tools_, input_);
  refuse_lone_hosted_tools();
  check_conversation(conversation());
  replace_unreadable_parts(input_, target_,
                           ends_with_users_own_turn(conversation()) ? last_user_field_ : "");

  for (std::size_t index = 0; index < messages_.size(); ++index) {
    chat::Message& message = messages_[index];
    if (!reasonings_[index].empty()) message.reasoning = keep(std::move(reasonings_[index]));
    if (!message.attachments.empty() || message.text_parts.size() == 1) continue;
    std::string joined;
    for (const std::string_view part : message.text_parts)
      (joined += joined.empty() ? "" : "\n") += part;
    message.text_parts = {keep(std::move(joined))};
  }
  return std::move(input_);
}

chat::Message& ConversationBuilder::add_message(std::string_view role) {
  if (messages_.size() == kMaxItems)
    reject_field(conversation().fields.messages,
                 fmt::format("must have at most {} turns", kMaxItems));
  if (role == "assistant") last_user_field_.clear();
  reasonings_.emplace_back();
  return messages_.emplace_back(chat::Message{.role = role, .field = field_});
}

chat::Message& ConversationBuilder::last_of(std::string_view role) {
  return messages_.empty() || messages_.back().role != role ? add_message(role) : messages_.back();
}

void ConversationBuilder::add_part(chat::Message& message, ContentPart part) {
  if (part.attachment) {
    part.attachment->part = message.text_parts.size();
    message.attachments.push_back(std::move(*part.attachment));
  }
  message.text_parts.push_back(part.text);
}

}  // namespace baton::api
