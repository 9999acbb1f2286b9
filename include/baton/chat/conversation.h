#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "baton/base/json.h"

// A conversation, whichever client protocol it came in. It is a view of the parsed request.
namespace baton::chat {

struct ToolCall {
  std::optional<std::string_view> id;
  std::string_view name;
  Json arguments;  // an object, or a string that should hold one
};

struct Message {
  std::string_view role;  // system, developer, user, assistant or tool
  std::vector<std::string_view> text_parts;
  std::optional<std::string_view> name;
  std::optional<std::string_view> reasoning;
  std::optional<std::string_view> tool_call_id;
  std::vector<ToolCall> tool_calls;
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Json> tools;
  std::vector<Json::Member> template_arguments;
  bool add_generation_prompt = true;
};

}  // namespace baton::chat
