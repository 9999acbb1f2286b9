#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// How Python writes strings and numbers.
namespace baton::jinja {

// Resolves the escapes in what stands between a string's quotes.
std::string unescape(std::string_view text);

// The length of the number that `text` starts with, or 0.
std::size_t number_length(std::string_view text, bool may_be_real);

// Python's int() and float() of a string. Base 0 takes the base from a prefix such as 0x.
std::optional<std::int64_t> parse_integer(std::string_view text, std::int64_t base);
std::optional<double> parse_real(std::string_view text);

}  // namespace baton::jinja
