#include "baton/base/text.h"

#include <utf8proc.h>

namespace baton {

std::string excerpt(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  const auto continues_character = [](char byte) { return (byte & 0xc0) == 0x80; };
  while (max_bytes > 0 && continues_character(text[max_bytes])) --max_bytes;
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

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string comma_list(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view word : words) {
    if (!list.empty()) list += ", ";
    list += word;
  }
  return list;
}

}  // namespace baton
