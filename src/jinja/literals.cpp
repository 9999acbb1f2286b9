#include "literals.h"

#include "baton/base/text.h"

#include "budget.h"
#include "unicode.h"

namespace baton::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::size_t count_leading(std::string_view text, std::string_view characters) {
  return std::min(text.find_first_not_of(characters), text.size());
}

std::string take_code_point(std::string_view& text, std::size_t digits, int base) {
  const auto code = parse_whole<std::uint32_t>(text.substr(0, digits), base);
  if (!code || text.size() < digits) throw_invalid("a string has an incomplete escape");
  text.remove_prefix(digits);
  return encode_utf8(*code);
}

// `text` starts after the backslash.
std::string take_escape(std::string_view& text) {
  if (const std::size_t digits = count_leading(text.substr(0, 3), "01234567")) {
    return take_code_point(text, digits, 8);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  if (letter == '\n') return "";
  if (letter == 'x') return take_code_point(text, 2, 16);
  if (letter == 'u') return take_code_point(text, 4, 16);
  if (letter == 'U') return take_code_point(text, 8, 16);
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const std::size_t at = kLetters.find(letter);
  return at == std::string_view::npos ? std::string{'\\', letter} : std::string{kMeanings[at]};
}

// The base that a prefix such as 0x names, or 0.
int prefixed_base(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) return 16;
  if (text.starts_with("0o") || text.starts_with("0O")) return 8;
  return text.starts_with("0b") || text.starts_with("0B") ? 2 : 0;
}

// The end of `marker` and the digits that follow it at `at`. Just `at` if they are not there.
std::size_t skip_digits(std::string_view text, std::size_t at, std::string_view marker) {
  if (!text.substr(at).starts_with(marker)) return at;
  const std::string_view digits = text.substr(at + marker.size());
  if (digits.empty() || !kDigits.contains(digits[0])) return at;
  return at + marker.size() + count_leading(digits, "0123456789_");
}

// Without what Python allows and from_chars does not: outer space, a plus sign and underscores.
std::string bare_number(std::string_view text) {
  Budget::spend(text.size());
  text = without_trailing_space(without_leading_space(text));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string bare(text);
  if (!text.starts_with('_') && !text.ends_with('_') && !text.contains("__")) std::erase(bare, '_');
  return bare;
}

}  // namespace

std::string unescape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const char next = text[0];
    text.remove_prefix(1);
    result += next == '\\' && !text.empty() ? take_escape(text) : std::string{next};
  }
  return result;
}

std::size_t number_length(std::string_view text, bool may_be_real) {
  if (prefixed_base(text) != 0) return 2 + count_leading(text.substr(2), "0123456789abcdefABCDEF_");
  const std::size_t whole = skip_digits(text, 0, "");
  if (whole == 0 || !may_be_real) return whole;
  const std::size_t mantissa = skip_digits(text, whole, ".");
  for (const std::string_view marker : {"e", "e+", "e-", "E", "E+", "E-"}) {
    if (const std::size_t end = skip_digits(text, mantissa, marker); end > mantissa) return end;
  }
  return mantissa;
}

std::optional<std::int64_t> parse_integer(std::string_view text, std::int64_t base) {
  std::string bare = bare_number(text);
  const std::size_t sign = bare.starts_with('-') ? 1 : 0;
  const int prefixed = prefixed_base(std::string_view(bare).substr(sign));
  if (base == 0) base = prefixed != 0 ? prefixed : 10;
  if (base < 2 || base > 36) return std::nullopt;
  if (base == prefixed) bare.erase(sign, 2);
  return parse_whole<std::int64_t>(bare, static_cast<int>(base));
}

std::optional<double> parse_real(std::string_view text) {
  return parse_whole<double>(bare_number(text));
}

}  // namespace baton::jinja
