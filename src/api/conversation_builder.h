#pragma once

#include "function_tools.h"

namespace baton::api {

struct ContentPart {
  std::string_view text;
  std::optional<chat::Attachment> attachment;
};

// Builds a conversation from a protocol's items. Neighbouring items of one role become one message,
// which is what chat templates expect.
class ConversationBuilder {
 public:
  ConversationBuilder(const JsonFields& body, Target target, chat::FieldNames fields);

  // What is added from now on comes from there in the request.
  void set_field(std::string field) { field_ = std::move(field); }
  // For text that the body does not hold.
  std::string_view keep(std::string text) { return conversation().keep(std::move(text)); }

  // Instructions in the middle stay there, so that the next turn shares this one's prefix.
  void add_instructions(std::string_view text);
  void add_user(ContentPart part);
  void add_answer(std::string_view text) { last_of("assistant").text_parts.push_back(text); }
  void add_reasoning(std::string_view text);
  void add_call(chat::ToolCall call) { last_of("assistant").tool_calls.push_back(call); }
  void add_result(std::string_view call_id, std::vector<ContentPart> content);
  void add_tool(const FunctionTool& tool) { write_function_tool(tool_writer_, tool); }
  // Only its maker's servers could run it. It is left out, so that the request is not refused.
  void skip_hosted_tool(const JsonFields& tool);

  chat::Conversation& conversation() { return *input_.conversation; }
  bool has_store() const { return target_.stored != nullptr; }
  Echo& echo() { return input_.echo; }
  Input finish() &&;

 private:
  chat::Message& add_message(std::string_view role);
  chat::Message& last_of(std::string_view role);
  static void add_part(chat::Message& message, ContentPart part);
  void refuse_lone_hosted_tools();

  Target target_;
  const chat::TemplateHabits& habits_;
  Input input_;
  std::vector<chat::Message>& messages_ = input_.conversation.emplace().messages;
  std::vector<std::string> reasonings_;  // by message
  std::string field_;
  std::string last_user_field_;
  std::vector<JsonFields> hosted_tools_;
  std::string tools_;
  JsonWriter tool_writer_{tools_};
};

// For fields that would need state, or a service that is not here.
void refuse_if_set(const JsonFields& body, std::string_view key, std::string_view reason);
// An answer that must fit the `schema` of `format`.
generation::Constraint read_schema(const JsonFields& format);

}  // namespace baton::api
