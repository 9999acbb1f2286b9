#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace baton::tokenizer {

// Nothing unless all of `digits` is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view digits, int base = 10) {
  Number number = 0;
  const auto [stop, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc() || stop != digits.data() + digits.size()) return std::nullopt;
  return number;
}

}  // namespace baton::tokenizer
