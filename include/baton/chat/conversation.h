#pragma once

#include <forward_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "baton/base/json.h"

// A conversation, whichever client protocol it came in. It is a view of the parsed request.
namespace baton::chat {

struct ToolCall {
  std::optional<std::string_view> id;
  std::string_view name;
  // The arguments, in one form or both: as an object, or as text that should hold one.
  Json arguments;
  std::string_view arguments_text;
};

// A part of a message that is not text.
struct Attachment {
  enum class Kind { image, audio, video, file };

  Kind kind = Kind::image;
  std::string field;     // where the request has it
  std::string_view url;  // of an image in a protocol that engines do not speak
  Json chat_part;        // as a chat has it
  std::size_t part = 0;  // the empty text part that stands for it
};

struct Message {
  std::string_view role;  // system, developer, user, assistant or tool
  boost::container::small_vector<std::string_view, 1> text_parts;
  std::optional<std::string_view> name;
  std::optional<std::string_view> reasoning;
  std::optional<std::string_view> tool_call_id;
  std::vector<ToolCall> tool_calls;
  std::string field;  // where the request has it, unless that is at its own index in `messages`
  std::vector<Attachment> attachments;
  bool has_added_parts = false;  // see Conversation::append_text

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

inline bool is_instructions(const Message& message) {
  return message.role == "system" || message.role == "developer";
}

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

inline constexpr std::array<std::string_view, 3> kToolChoiceNames{"none", "auto", "required"};

struct ToolUse {
  ToolChoice choice = ToolChoice::automatic;
  std::set<std::string_view> allowed;  // empty for all
  bool parallel = true;                // a reply may have more than one call

  // A named tool is called once.
  void force(std::string_view name) { *this = {ToolChoice::required, {name}, false}; }
  bool allows(std::string_view name) const { return allowed.empty() || allowed.contains(name); }
};

// What the client's protocol calls the fields that an error may have to name.
struct FieldNames {
  const char* messages = "messages";
  const char* effort = "reasoning_effort";
  const char* continuation = "continue_final_message";
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Json> tools;  // each with a `function` that has a `name`
  ToolUse tool_use;
  std::vector<Json::Member> template_arguments;
  std::optional<std::string_view> reasoning_effort;  // overrides a template argument of that name
  // What the request asks for or implies. A template argument of that name overrides it.
  std::optional<bool> enable_thinking;
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // never together with add_generation_prompt
  FieldNames fields;
  std::optional<std::int64_t> thinking_budget;  // in tokens

  // These are set as it is fitted to a model.
  bool is_mended = false;         // its messages are no longer the client's
  bool has_new_thinking = false;  // we have changed how it asks for thinking
  bool describes_tools = false;   // in a system message, since the template does not
  // In passthrough, the engine is then not told of the tools, and we find the calls in its text.
  bool keeps_tools_from_engine = false;
  bool hides_tools = false;         // from a template that fails on them
  bool has_text_arguments = false;  // the template wants a call's arguments as a string
  bool shows_images = false;        // the format writes a placeholder for each attachment
  // Owns what the request does not hold in one piece.
  std::shared_ptr<std::forward_list<std::string>> texts;

  std::string_view keep(std::string text);
  // Adds the text and the attachments of `other`. `join_added_parts` must follow in the end.
  void append_text(Message& message, Message other, std::string_view separator);
  void join_added_parts(Message& message);

  bool may_call_tools() const { return !tools.empty() && tool_use.choice != ToolChoice::none; }

  // The last template argument of that name.
  Json argument(std::string_view name) const {
    Json found;
    for (const auto& [key, value] : template_arguments) {
      if (key == name) found = value;
    }
    return found;
  }

  // What the template arguments say of thinking. Templates read one name or the other.
  std::optional<bool> flag_argument() const {
    const auto flag = argument("enable_thinking").boolean();
    return flag ? flag : argument("thinking").boolean();
  }
};

}  // namespace baton::chat
