#pragma once

#include "baton/api/request.h"

// Each protocol's readers, and what they have in common.
namespace baton::api {

// Of a list of messages, calls or tools.
inline constexpr std::size_t kMaxItems = 65536;

// What a conversation is read for.
struct Target {
  const chat::Model& model;
  EngineRoute route;
  const Stored* stored = nullptr;
};

Input read_chat_input(const JsonFields& body, Target target);
Input read_completion_input(const JsonFields& body, const chat::Model& model);
Input read_responses_input(const JsonFields& body, Target target);
Input read_messages_input(const JsonFields& body, Target target);
Options read_openai_options(bool is_chat, const JsonFields& body, const chat::Model& model);
Options read_responses_options(const JsonFields& body, const chat::Model& model);
Options read_messages_options(const JsonFields& body, const chat::Model& model);

bool is_item_reference(Json item);

// The fields that all protocols name alike.
Options read_common_options(const JsonFields& body, const chat::Model& model,
                            std::optional<std::size_t> max_tokens);
std::vector<std::string> read_stop_strings(const JsonFields& body, std::string_view key);
void read_template_arguments(const JsonFields& body, chat::Conversation& conversation);
chat::ToolChoice read_tool_mode(const JsonFields& parent, std::string_view key);
// It must have a message, and the tools that `tool_choice` asks for.
void check_conversation(const chat::Conversation& conversation);

}  // namespace baton::api
