#pragma once

#include "baton/chat/model.h"

#include "prompt_format.h"
#include "reply/call_syntax.h"

// What a prompt format shows of its model when it is given a sample conversation.
namespace baton::chat {

// The syntax that reads back the call which the format has written. Null if none does.
const CallSyntax* detect_calls(const PromptFormat& format);
const ReasoningSyntax* detect_reasoning(const PromptFormat& format);

TemplateHabits detect_habits(const PromptFormat& format);
// Text in which every marker stands that the format writes around a turn, a tool, a call or a
// result, or that a known syntax of replies has.
std::string collect_markers(const PromptFormat& format);

}  // namespace baton::chat
