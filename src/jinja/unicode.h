#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Characters as Python sees them, in UTF-8. A byte that is not UTF-8 counts as one U+FFFD.
namespace baton::jinja {

inline constexpr std::size_t kNotFound = std::string_view::npos;

struct Character {
  char32_t code = 0;
  std::string_view bytes;  // within the text that it was read from
};

// These two need a text that is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);
// These two also remove the character from `text`.
Character take_character(std::string_view& text);
Character take_last_character(std::string_view& text);

std::size_t count_characters(std::string_view text);
// The first `count` characters, or all of them.
std::string_view first_characters(std::string_view text, std::size_t count);
std::string encode_utf8(char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_word_character(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_printable(char32_t code);
bool ends_with_cased(std::string_view text);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

enum class Case { lower, upper, title, folded };

// The result may be several characters. The neighbours decide the form of a small sigma.
std::string to_case(Case wanted, std::string_view before, Character character,
                    std::string_view after);

}  // namespace baton::jinja
