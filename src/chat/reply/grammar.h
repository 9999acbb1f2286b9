#pragma once

#include "baton/generation/constraint.h"

#include "reply/reply_format.h"

namespace baton::chat {

// What the engine must hold the whole output to, from its first token: `answer` if that alone says
// it, and else a structural tag that also has the reasoning and the calls.
std::optional<generation::Constraint> compose_constraint(
    const ReplyFormat& format, const Conversation& conversation, const ReplyPlan& plan,
    const std::optional<generation::Constraint>& answer);

}  // namespace baton::chat
