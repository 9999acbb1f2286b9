#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

// The bytes [begin, end) of a text.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// The parts of the sorted `ranges` that lie in `window`, counted from its start.
std::vector<ByteRange> clip(std::span<const ByteRange> ranges, ByteRange window);
// The ranges that `clip` takes those from.
std::span<const ByteRange> overlapping(std::span<const ByteRange> ranges, ByteRange window);

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

// Of a character in UTF-8.
inline bool is_continuation(std::uint8_t byte) {
  return (byte & 0xc0) == 0x80;
}

template <class T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Nothing unless all of `text` is one number that fits.
template <class Number, class... Base>
std::optional<Number> parse_whole(std::string_view text, Base... base) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

// The start of `text`, cut between characters, for quoting a peer's input in a message.
std::string excerpt(std::string_view text, std::size_t max_bytes = 120);

bool is_utf8(std::string_view text);

// Whether it is safe to repeat in a header, a log line and a metric's label.
bool is_plain_name(std::string_view name);

// Editors on Windows begin a UTF-8 file with one.
std::string_view without_byte_order_mark(std::string_view text);

// Without the white space at either end.
std::string_view trimmed(std::string_view text);

// The enumerator called `name`, which is one of `names`. Those are in the enum's order.
template <class Enum>
Enum from_name(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

// "a, b, c", for messages that list what is allowed.
std::string comma_list(std::span<const std::string_view> words);

}  // namespace baton
