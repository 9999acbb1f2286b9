#pragma once

#include "baton/base/json_fields.h"
#include "baton/chat/conversation.h"

namespace baton::api {

// From `tool_choice` and `parallel_tool_calls`.
chat::ToolUse read_tool_use(const JsonFields& body, const std::vector<Json>& tools);

}  // namespace baton::api
