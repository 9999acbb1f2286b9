#pragma once

#include "prompt_format.h"
#include "reply/call_syntax.h"

// A model writes its replies as its prompt format writes them. So the format is given sample
// replies, and the markers are read off what it writes.
namespace baton::chat {

// A known syntax is preferred to one that is learned. `end_tokens` end the model's turn.
ReplySyntax detect_syntax(const PromptFormat& format, std::span<const std::string_view> end_tokens);
bool writes_harmony(const PromptFormat& format);

}  // namespace baton::chat
