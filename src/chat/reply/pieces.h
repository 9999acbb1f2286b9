#pragma once

#include <string_view>

// A template's output in pieces, each of which is a tag, a line or the text between such. Two
// renderings are compared piece by piece, so that a marker is never cut in two.
namespace baton::chat::pieces {

std::string_view common_start(std::string_view one, std::string_view other);
std::string_view common_end(std::string_view one, std::string_view other);

// Each of these has the white space that follows it.
std::string_view first(std::string_view text);
// The text from the start of its last tag on. Empty if it has none.
std::string_view from_last_tag(std::string_view text);

// Whether that is one tag, such as <think> or [THINK], with nothing but white space around it.
bool is_tag(std::string_view text);

}  // namespace baton::chat::pieces
