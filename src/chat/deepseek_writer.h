#pragma once

#include "prompt_format.h"

// What the formats of DeepSeek V3.2 and V4 have in common.
namespace baton::chat::deepseek {

inline constexpr std::string_view kBegin = "<｜begin▁of▁sentence｜>";
inline constexpr std::string_view kEndOfSentence = "<｜end▁of▁sentence｜>";
inline constexpr std::string_view kUser = "<｜User｜>";
inline constexpr std::string_view kAssistant = "<｜Assistant｜>";
inline constexpr std::string_view kThink = "<think>";
inline constexpr std::string_view kEndThink = "</think>";

// Nothing if the request does not say.
std::optional<bool> asks_for_thinking(const Conversation& conversation);

// The base of a class that writes one conversation.
class Writer {
 protected:
  // Throws a Failure if the conversation asks to continue a message that is not the assistant's.
  Writer(const Conversation& conversation, bool protect);

  bool is_last(std::size_t index) const { return index + 1 == conversation.messages.size(); }
  // For what an end user, a tool or its maker may have written.
  void write_untrusted(std::string_view text);
  // An assistant message, whose calls go in a block of the name `block`.
  void write_reply(std::size_t index, std::string_view content, bool with_reasoning,
                   std::string_view block);

  const Conversation& conversation;
  PromptText prompt;

 private:
  void write_calls(const Message& message, std::string_view block);

  bool protect_;
};

class Format : public PromptFormat {
 public:
  bool mentions(std::string_view marker) const override { return marker == kThink; }

  std::vector<std::string_view> required_tokens() const override {
    return {kBegin, kEndOfSentence, kUser, kAssistant};
  }
  std::vector<std::string_view> end_tokens() const override { return {kEndOfSentence}; }
};

}  // namespace baton::chat::deepseek
