#pragma once

#include <span>

#include "baton/api/protocol.h"
#include "baton/base/json_writer.h"

namespace baton::api {

struct ContentPart {
  std::string text;
  bool is_image_url = false;
};

struct FunctionTool {
  std::string name;
  std::string description;
  std::string parameters;  // JSON, or empty
  bool is_strict = false;
};

// Builds a chat completion's request from the items of another protocol. Neighbouring items of one
// role become one message, which is what chat templates expect.
class ChatBody {
 public:
  // Takes over the fields of `body` that mean the same in a chat.
  ChatBody(const JsonFields& body, const chat::Model& model);

  // Instructions in the middle stay there, so that the next turn shares this one's prefix.
  void add_instructions(std::string_view text);
  void add_user(ContentPart part);
  void add_answer(std::string_view text);
  void add_reasoning(std::string_view text);
  void add_call(std::string_view id, std::string_view name, std::string_view arguments);
  void add_result(std::string_view call_id, std::vector<ContentPart> content);
  bool ends_with_answer() const;

  void add_tool(const FunctionTool& tool);
  void force_tool(std::string_view name);
  // `schema` may be missing, for any object.
  void require_json(Json schema);
  void set_effort(std::string_view effort);
  void set_template_argument(std::string_view name, bool value);
  // For any other field.
  JsonWriter& fields() { return fields_; }
  Echo& echo() { return echo_; }

  Translation finish() &&;

 private:
  struct Message {
    std::string_view role;
    std::vector<ContentPart> content;
    std::string reasoning;
    std::string calls;  // JSON items
    std::string_view call_id;
  };

  Message& last_of(std::string_view role);
  static void write_message(JsonWriter& json, const Message& message);

  chat::TemplateHabits habits_;
  Json template_arguments_;
  std::string own_arguments_;  // JSON members
  std::vector<Message> messages_;
  std::string tools_;  // JSON items
  Echo echo_;
  std::string text_;
  JsonWriter fields_{text_};
};

// For fields that would need state, or a service that is not here.
void refuse_if_set(const JsonFields& body, std::string_view key, std::string_view reason);

}  // namespace baton::api
