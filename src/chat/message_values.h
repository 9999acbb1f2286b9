#pragma once

#include <set>

#include "baton/chat/conversation.h"
#include "baton/jinja/value.h"

namespace baton::chat {

// Makes the values that a template gets as `messages`. They are views of the messages' texts,
// and use this object's parser.
class MessageValues {
 public:
  struct Style {
    bool protects = false;  // users' text is marked as theirs
    bool takes_content_parts = false;
    const std::set<std::string_view>& text_roles;  // which get no parts even so
  };

  MessageValues(const Conversation& conversation, Style style)
      : conversation_(conversation), style_(style) {}

  jinja::Value list_of(std::span<const Message> messages);

 private:
  jinja::Origin origin_if(bool is_untrusted) const;
  jinja::Value to_value(const Message& message);
  jinja::Value content(const Message& message, jinja::Origin origin) const;
  jinja::Value tool_calls(const Message& message);
  jinja::Value arguments_of(const ToolCall& call);

  const Conversation& conversation_;
  const Style style_;
  // These two serve each message in turn.
  std::vector<jinja::Value::Member> fields_;
  std::optional<JsonParser> parser_;
};

}  // namespace baton::chat
