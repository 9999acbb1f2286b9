#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace baton::net {

// Cuts a stream of server-sent events into their `data:` lines, however its bytes arrive.
// Engines write each event as one line, so lines are not joined.
class SseReader {
 public:
  void feed(std::string_view bytes);
  // The next whole line's data, valid until `feed`.
  std::optional<std::string_view> next();
  // The size of the line that is still arriving.
  std::size_t pending_bytes() const { return buffer_.size() - line_start_; }

 private:
  std::string buffer_;
  std::size_t line_start_ = 0;
  std::size_t searched_ = 0;
};

}  // namespace baton::net
