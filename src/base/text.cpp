#include "baton/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

namespace baton {

std::span<const ByteRange> overlapping(std::span<const ByteRange> ranges, ByteRange window) {
  const auto first = std::ranges::upper_bound(ranges, window.begin, {}, &ByteRange::end);
  return {first, std::find_if(first, ranges.end(),
                              [&](ByteRange range) { return range.begin >= window.end; })};
}

std::vector<ByteRange> clip(std::span<const ByteRange> ranges, ByteRange window) {
  std::vector<ByteRange> clipped;
  for (const auto [begin, end] : overlapping(ranges, window))
    clipped.push_back(
        {std::max(begin, window.begin) - window.begin, std::min(end, window.end) - window.begin});
  return clipped;
}

std::string excerpt(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && is_continuation(text[max_bytes])) --max_bytes;
  return std::string(text.substr(0, max_bytes)) + "...";
}

bool is_utf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return utf8proc_decompose(bytes, std::ssize(text), nullptr, 0, utf8proc_option_t{}) >= 0;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\ufeff";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

bool is_plain_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.:").contains(static_cast<char>(c));
  };
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, allowed);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::string comma_list(std::span<const std::string_view> words) {
  return fmt::to_string(fmt::join(words, ", "));
}

}  // namespace baton
