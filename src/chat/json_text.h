#pragma once

#include <string>

#include "baton/chat/conversation.h"

// JSON as the reference encoders write it into prompts, where every space is a token.
namespace baton::chat {

// Python's json.dumps, with ensure_ascii off.
std::string python_json(Json value);

// Python's str.
std::string python_str(Json value);

// Rust's serde_json, compact.
std::string serde_json(Json value);

// A tool call's arguments as an object. Anything else gives nothing, as in vLLM: a call that was
// cut short must not make every later turn fail.
Json arguments_object(const ToolCall& call, JsonParser& parser);

}  // namespace baton::chat
