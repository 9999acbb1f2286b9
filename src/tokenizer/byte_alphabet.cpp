#include "byte_alphabet.h"

#include <array>

#include "baton/base/text.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

struct Alphabet {
  std::array<char32_t, 256> letters{};
  std::array<std::optional<char>, 512> bytes{};
};

// Bytes that print in Latin-1 stand for themselves. The others take the codes from 256 on.
constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool prints = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    alphabet.letters[byte] = prints ? byte : spare++;
    alphabet.bytes[alphabet.letters[byte]] = static_cast<char>(byte);
  }
  return alphabet;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) append_utf8(kAlphabet.letters[byte], spelling);
  return spelling;
}

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const auto [code, size] = character_at(spelling, at);
    if (code >= kAlphabet.bytes.size() || !kAlphabet.bytes[code]) return std::nullopt;
    bytes += *kAlphabet.bytes[code];
    at += size;
  }
  return bytes;
}

std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  return parse_whole<std::uint8_t>(token.substr(3, 2), 16);
}

}  // namespace baton::tokenizer
