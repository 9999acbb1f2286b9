#pragma once

#include "baton/chat/history.h"

namespace baton::chat {

// Pairs calls with their results, and gives both the order and the ids that the template needs.
void mend_calls(Conversation& conversation, const TemplateHabits& habits);
// For a template that leaves the tools out: adds them to the system message, with `example_call`.
void describe_tools(Conversation& conversation, std::string_view example_call,
                    const ControlTokens& control_tokens);
// For one that leaves calls or results out: turns them into the text of plain messages.
void write_calls_as_text(Conversation& conversation, const TemplateHabits& habits,
                         const ControlTokens& control_tokens);
// A result as a user's message.
void turn_into_question(Message& result, Conversation& conversation);

}  // namespace baton::chat
