#pragma once

#include <ctime>
#include <filesystem>
#include <optional>

#include "baton/chat/conversation.h"
#include "baton/jinja/template.h"

namespace baton::chat {

// A model's Jinja chat template, with the clean-up that vLLM gives messages before it.
class ChatTemplate {
 public:
  // `special_tokens` are the tokenizer's named ones, such as bos_token.
  static Result<ChatTemplate> parse(std::string_view source, jinja::Variables special_tokens);

  Result<jinja::Rendered> render(const Conversation& conversation, const std::tm& now) const;

 private:
  ChatTemplate(jinja::Template parsed, jinja::Variables special_tokens)
      : template_(std::move(parsed)),
        special_tokens_(std::move(special_tokens)),
        takes_content_parts_(template_.loops_over_message_content()) {}

  jinja::Value to_value(const Message& message) const;

  jinja::Template template_;
  jinja::Variables special_tokens_;
  bool takes_content_parts_;
  bool knows_developer_role_ = false;
};

}  // namespace baton::chat
