#pragma once

#include "reply/call_syntax.h"

namespace baton::chat {

// The call that a template is given to learn from. No template has these words of its own.
inline constexpr std::string_view kSampleTool = "zprobe";
inline constexpr std::string_view kSampleArguments = R"({"zalpha":"zvalue","zbeta":7351})";

// Guesses a syntax from what a template has written for that call, made once or twice, with nothing
// else of the turn around it. The caller must check the guess.
std::optional<CallSyntax> learn_calls(std::string_view written);

}  // namespace baton::chat
