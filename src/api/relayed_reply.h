#pragma once

#include "baton/base/json.h"
#include "baton/chat/reply.h"

// Parts of an engine's own chat completion, or of one event of it.
namespace baton::api {

Json message_of(Json choice);
std::optional<std::string_view> matched_stop_string(Json choice);
// `call` is an entry of `tool_calls`. One with no name goes on with the last call's arguments.
void read_relayed_call(Json call, chat::Reply& reply);

}  // namespace baton::api
