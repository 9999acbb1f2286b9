#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "baton/base/text.h"

namespace baton::tokenizer {

constexpr char32_t kMaxCodePoint = 0x10ffff;

struct Character {
  char32_t code = 0;
  std::uint32_t size = 0;  // in bytes
};

inline std::string_view slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

inline std::uint8_t byte_at(std::string_view text, std::size_t at) {
  return static_cast<std::uint8_t>(text[at]);
}

// How many bytes the character that starts with `lead` has.
inline std::size_t character_size(std::uint8_t lead) {
  if (lead < 0xe0) return lead < 0xc0 ? 1 : 2;
  return lead < 0xf0 ? 3 : 4;
}

// The character that starts at `at`. Broken UTF-8 gives some code point, and never a read past
// the end.
[[gnu::always_inline]] inline Character character_at(std::string_view text, std::size_t at) {
  const char32_t lead = byte_at(text, at);
  if (lead < 0x80) return {lead, 1};
  // Each size has a branch of its own, so that a loop can run ahead on the predicted one.
  const auto has_size = [&](std::size_t size) { return size <= text.size() - at; };
  const auto bits = [&](std::size_t index) { return byte_at(text, at + index) & 0x3fU; };
  if (lead >> 4 == 0xe && has_size(3)) return {(lead & 0x0f) << 12 | bits(1) << 6 | bits(2), 3};
  if (lead >> 5 == 0x6 && has_size(2)) return {(lead & 0x1f) << 6 | bits(1), 2};
  if (lead < 0xf0 || !has_size(4)) return {0xfffd, 1};
  const char32_t code = (lead & 0x07) << 18 | bits(1) << 12 | bits(2) << 6 | bits(3);
  return {code > kMaxCodePoint ? 0xfffd : code, 4};
}

// Where the character that ends at `end` starts. `end` is above 0.
inline std::size_t previous_start(std::string_view text, std::size_t end) {
  std::size_t at = end - 1;
  while (at > 0 && end - at < 4 && is_continuation(byte_at(text, at))) --at;
  return at;
}

inline void append_utf8(char32_t code, std::string& out) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out += static_cast<char>(0xff80 >> trailing | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
    out += static_cast<char>(0x80 | (code >> shift & 0x3f));
  }
}

inline bool is_ascii_letter(char byte) {
  return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

}  // namespace baton::tokenizer
