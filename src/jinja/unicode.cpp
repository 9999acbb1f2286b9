#include "unicode.h"

#include <array>

#include <utf8proc.h>

#include "baton/base/text.h"

#include "budget.h"

namespace baton::jinja {
namespace {

constexpr char32_t kReplacement = 0xfffd;
constexpr char32_t kCapitalSigma = 0x3a3;
constexpr char32_t kCapitalDottedI = 0x130;
constexpr std::size_t kMaxCharacterBytes = 4;

bool is_ascii(char byte) {
  return static_cast<unsigned char>(byte) < 0x80;
}

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t found = category(code);
  return found >= first && found <= last;
}

bool is_cased(char32_t code) {
  return is_lower(code) || is_upper(code) || category(code) == UTF8PROC_CATEGORY_LT;
}

char to_ascii_case(Case wanted, char byte) {
  constexpr char kCaseBit = 'a' - 'A';
  const auto lower = static_cast<char>(byte | kCaseBit);
  if (lower < 'a' || lower > 'z') return byte;
  return wanted == Case::lower || wanted == Case::folded ? lower
                                                         : static_cast<char>(lower - kCaseBit);
}

std::string to_simple_case(Case wanted, utf8proc_int32_t code) {
  if (wanted == Case::lower) code = utf8proc_tolower(code);
  if (wanted == Case::upper) code = utf8proc_toupper(code);
  if (wanted == Case::title) code = utf8proc_totitle(code);
  return encode_utf8(code);
}

}  // namespace

Character first_character(std::string_view text) {
  Budget::spend(1);
  if (is_ascii(text[0])) return {static_cast<char32_t>(text[0]), text.substr(0, 1)};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
  if (length < 0) return {kReplacement, text.substr(0, 1)};
  return {static_cast<char32_t>(code), text.substr(0, length)};
}

Character last_character(std::string_view text) {
  for (std::size_t length = 1; length <= std::min(kMaxCharacterBytes, text.size()); ++length) {
    const std::string_view tail = text.substr(text.size() - length);
    if (is_continuation(tail[0])) continue;
    const Character character = first_character(tail);
    if (character.bytes.size() == length) return character;
  }
  return first_character(text.substr(text.size() - 1));
}

Character take_character(std::string_view& text) {
  const Character character = first_character(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

Character take_last_character(std::string_view& text) {
  const Character character = last_character(text);
  text.remove_suffix(character.bytes.size());
  return character;
}

std::size_t count_characters(std::string_view text) {
  constexpr std::size_t kChunkBytes = 16;
  Budget::spend_on_bytes(text.size());
  std::size_t count = 0;
  for (; !text.empty(); ++count) {
    // Templates take the length of every message, so ASCII is skipped a chunk at a time.
    while (text.size() > kChunkBytes) {
      char bits = 0;
      for (std::size_t at = 0; at < kChunkBytes; ++at) bits = static_cast<char>(bits | text[at]);
      if (!is_ascii(bits)) break;
      text.remove_prefix(kChunkBytes);
      count += kChunkBytes;
    }
    take_character(text);
  }
  return count;
}

std::string_view first_characters(std::string_view text, std::size_t count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

std::string encode_utf8(char32_t code) {
  if (!utf8proc_codepoint_valid(static_cast<utf8proc_int32_t>(code))) code = kReplacement;
  std::array<char, kMaxCharacterBytes> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code),
                                           reinterpret_cast<utf8proc_uint8_t*>(bytes.data()));
  return {bytes.data(), static_cast<std::size_t>(length)};
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  return code == 0x85 || has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_letter(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_ND;
}

bool is_numeric(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || is_numeric(code);
}

bool is_word_character(char32_t code) {
  return code == '_' || is_alphanumeric(code);
}

bool is_lower(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_LL;
}

bool is_upper(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_LU;
}

bool is_printable(char32_t code) {
  return code == ' ' || has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool ends_with_cased(std::string_view text) {
  return !text.empty() && is_cased(last_character(text).code);
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_space(first_character(text).code)) take_character(text);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_space(last_character(text).code)) take_last_character(text);
  return text;
}

std::string to_case(Case wanted, std::string_view before, Character character,
                    std::string_view after) {
  const auto code = static_cast<utf8proc_int32_t>(character.code);
  if (character.code < 0x80) return {to_ascii_case(wanted, character.bytes[0])};
  if (character.code == kReplacement) return std::string(character.bytes);
  if (wanted == Case::lower && character.code == kCapitalSigma) {
    const bool word_goes_on = !after.empty() && is_cased(first_character(after).code);
    return ends_with_cased(before) && !word_goes_on ? "ς" : "σ";
  }

  // utf8proc maps case one to one. The characters that grow (ß to SS) are those that grow when
  // they are folded.
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  const bool grows = count > 1 && (wanted == Case::lower ? character.code == kCapitalDottedI
                                                         : !is_upper(character.code));
  if (!grows && wanted != Case::folded) return to_simple_case(wanted, code);
  std::string result;
  for (int index = 0; index < count; ++index) {
    const bool follows_initial = wanted == Case::title && index > 0;
    result += to_simple_case(follows_initial ? Case::lower : wanted, folded.at(index));
  }
  return result;
}

}  // namespace baton::jinja
