#pragma once

#include "baton/base/json_fields.h"
#include "baton/chat/conversation.h"

// The ways in which clients ask for more or less thinking.
namespace baton::api {

// Beside OpenAI's `reasoning_effort`, a chat may have those of OpenRouter, Anthropic, Ollama and
// Alibaba.
inline constexpr auto kOtherThinkingFields = std::to_array<std::string_view>(
    {"thinking_budget", "reasoning", "thinking", "think", "enable_thinking"});

void read_chat_thinking(const JsonFields& body, chat::Conversation& conversation);
// The object `reasoning` of Responses and of OpenRouter, or Anthropic's `thinking`.
void read_thinking_object(const JsonFields& object, chat::Conversation& conversation);
void set_effort(std::string_view effort, chat::Conversation& conversation);

}  // namespace baton::api
