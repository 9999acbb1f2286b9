#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "baton/base/json_fields.h"

#include "vocabulary.h"

namespace baton::tokenizer {

enum class TokenKind : std::uint8_t {
  none,           // the id has no token
  text,           // whole characters
  bytes,          // may begin or end inside a character
  fallback_byte,  // one byte of a run that is decoded together
};

// The `decoder` of a tokenizer.json, applied to every token ahead of time.
struct Decoder {
  TokenStrings texts;
  std::vector<TokenKind> kinds;
  // What a token gives when it comes first, where that differs.
  std::unordered_map<TokenId, std::string> first_texts;
  // Goes between tokens.
  std::string separator;
  // Up to `strip_count` of this character are dropped from the start of the output.
  std::string strip_character;
  std::uint32_t strip_count = 0;
};

Decoder read_decoder(const JsonFields& file, const TokenStrings& spellings);
Decoder byte_level_decoder(const TokenStrings& spellings);

}  // namespace baton::tokenizer
