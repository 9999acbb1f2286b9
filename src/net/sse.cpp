#include "baton/net/sse.h"

namespace baton::net {

void SseReader::feed(std::string_view bytes) {
  buffer_.erase(0, line_start_);
  searched_ -= line_start_;
  line_start_ = 0;
  buffer_ += bytes;
}

std::optional<std::string_view> SseReader::next() {
  while (true) {
    const std::size_t end = buffer_.find('\n', searched_);
    if (end == std::string::npos) {
      searched_ = buffer_.size();
      return std::nullopt;
    }
    std::string_view line = std::string_view(buffer_).substr(line_start_, end - line_start_);
    line_start_ = searched_ = end + 1;

    constexpr std::string_view kField = "data:";
    if (!line.starts_with(kField)) continue;
    line.remove_prefix(kField.size());
    if (line.starts_with(' ')) line.remove_prefix(1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }
}

}  // namespace baton::net
