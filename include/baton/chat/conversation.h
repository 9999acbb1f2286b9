#pragma once

#include <optional>
#include <set>
#include <string>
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

  // Empty parts are left out.
  std::string joined_text(std::string_view separator) const {
    std::string text;
    for (const std::string_view part : text_parts) {
      if (!text.empty() && !part.empty()) text += separator;
      text += part;
    }
    return text;
  }
};

// The application writes system turns and the model wrote assistant turns, so their content may
// hold control tokens. Nothing else in a message may.
inline bool is_trusted_role(std::string_view role) {
  return role == "system" || role == "developer" || role == "assistant";
}

// Retrieved text, and tools under the names that some templates read, such as `xml_tools`.
inline bool is_untrusted_argument(std::string_view name) {
  return name == "documents" || name.ends_with("tools");
}

enum class ToolChoice { none, automatic, required };

struct ToolUse {
  ToolChoice choice = ToolChoice::automatic;
  std::set<std::string_view> allowed;  // empty for all
  bool parallel = true;                // a reply may have more than one call

  bool allows(std::string_view name) const { return allowed.empty() || allowed.contains(name); }
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Json> tools;  // each with a `function` that has a `name`
  ToolUse tool_use;
  std::vector<Json::Member> template_arguments;
  // Implied by the request's reasoning effort. A template argument of that name overrides it.
  std::optional<bool> enable_thinking;
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // never together with add_generation_prompt

  bool may_call_tools() const { return !tools.empty() && tool_use.choice != ToolChoice::none; }

  // The last template argument of that name.
  Json argument(std::string_view name) const {
    Json found;
    for (const auto& [key, value] : template_arguments) {
      if (key == name) found = value;
    }
    return found;
  }
};

}  // namespace baton::chat
