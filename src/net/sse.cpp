#include "baton/net/sse.h"

#include <utility>

namespace baton::net {

std::optional<std::string_view> SseReader::next() {
  constexpr std::string_view kField = "data:";
  while (auto line = next_line()) {
    if (!line->starts_with(kField)) continue;
    line->remove_prefix(kField.size());
    if (line->starts_with(' ')) line->remove_prefix(1);
    if (line->ends_with('\r')) line->remove_suffix(1);
    return line;
  }
  return std::nullopt;
}

std::optional<std::string_view> SseReader::next_line() {
  if (unread_.empty()) return std::nullopt;
  const std::size_t end = unread_.find('\n');
  const std::string_view piece = unread_.substr(0, end);
  const bool was_open = std::exchange(is_open_, end == std::string_view::npos);
  unread_.remove_prefix(is_open_ ? piece.size() : end + 1);
  if (!was_open && !is_open_) return piece;
  if (!was_open) cut_line_.clear();
  cut_line_ += piece;
  if (is_open_) return std::nullopt;
  return cut_line_;
}

}  // namespace baton::net
