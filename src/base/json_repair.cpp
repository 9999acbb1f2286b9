#include "json_repair.h"

#include <charconv>
#include <cstdint>

namespace baton {
namespace {

// Copies `text`, passing each string and each bare word or number through `rewrite`.
template <class Rewrite>
std::string rewrite_tokens(std::string_view text, Rewrite rewrite) {
  constexpr std::string_view kSeparators = "\"{}[],: \t\r\n";
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    std::size_t size = 1;
    if (text.front() == '"') {
      while (size < text.size() && text[size] != '"') size += text[size] == '\\' ? 2 : 1;
      ++size;
    } else if (!kSeparators.contains(text.front())) {
      size = text.find_first_of(kSeparators);
    }
    const std::string_view token = text.substr(0, size);
    out += rewrite(token);
    text.remove_prefix(token.size());
  }
  return out;
}

// The UTF-16 unit of the escape \uXXXX at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  unsigned unit = 0;
  if (at + 6 <= text.size() && text.substr(at, 2) == "\\u") {
    std::from_chars(&text[at + 2], &text[at + 2] + 4, unit, 16);
  }
  return unit;
}

std::string replace_lone_surrogates(std::string_view text) {
  const auto is_high = [](unsigned unit) { return (unit & 0xfc00) == 0xd800; };
  const auto is_low = [](unsigned unit) { return (unit & 0xfc00) == 0xdc00; };
  std::string repaired(text);
  for (std::size_t at = text.find('\\'); at != std::string_view::npos;
       at = text.find('\\', at + 2)) {
    const unsigned unit = escaped_unit(text, at);
    if (is_high(unit) && is_low(escaped_unit(text, at + 6))) {
      at += 6;
    } else if (is_high(unit) || is_low(unit)) {
      repaired.replace(at + 2, 4, "fffd");
    }
  }
  return repaired;
}

template <class Integer>
bool overflows(std::string_view token) {
  Integer value = 0;
  const auto [rest, error] = std::from_chars(token.begin(), token.end(), value);
  return error == std::errc::result_out_of_range && rest == token.end();
}

}  // namespace

std::string repair_json(std::string_view text) {
  return rewrite_tokens(text, [](std::string_view token) {
    if (token.starts_with('"')) return replace_lone_surrogates(token);
    const bool too_large =
        token.starts_with('-') ? overflows<std::int64_t>(token) : overflows<std::uint64_t>(token);
    return std::string(token).append(too_large ? ".0" : "");
  });
}

std::string without_infinity_and_nan(std::string_view text) {
  return rewrite_tokens(text, [](std::string_view token) {
    return token == "Infinity" || token == "-Infinity" || token == "NaN" ? "null" : token;
  });
}

}  // namespace baton
