#pragma once

#include <vector>

#include "baton/chat/reply_text.h"

#include "reply/call_syntax.h"

namespace baton::chat {

// A model's markers as its parser sees them.
//
// Where a marker has a special token, only that token counts and not text that looks like it. So
// the token is decoded to a framing byte, which UTF-8 never has, and the marker has that byte too.
// No stop string can match it, and one that is out of place is dropped like any special token.
struct Markup {
  enum class Specials { by_id, spelled };

  Markup() = default;
  // With no tokenizer, all markers are text.
  explicit Markup(const ReplySyntax& syntax, const tokenizer::Tokenizer* tokenizer = nullptr,
                  Specials specials = Specials::spelled);

  ReasoningSyntax reasoning;  // with empty markers if it has none, as is the next
  CallSyntax calls;
  std::string answer_open;
  std::string answer_close;
  std::vector<FramingToken> tokens;
};

constexpr bool is_framing(char byte) {
  return static_cast<unsigned char>(byte) >= 0xf5;
}

inline std::string without_framing(std::string text) {
  std::erase_if(text, is_framing);
  return text;
}

}  // namespace baton::chat
