#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace baton::net {

// Cuts a stream of server-sent events into their `data:` lines, however its bytes arrive.
// Engines write each event as one line, so lines are not joined.
class SseReader {
 public:
  // The bytes must last until `next` has given nothing, and no more may be fed before that.
  void feed(std::string_view bytes) { unread_ = bytes; }
  // The next whole line's data, valid until the next call.
  std::optional<std::string_view> next();
  // The size of the line that is still arriving.
  std::size_t pending_bytes() const { return is_open_ ? cut_line_.size() : 0; }

 private:
  std::optional<std::string_view> next_line();

  std::string_view unread_;
  std::string cut_line_;  // only a line that comes in pieces is copied
  bool is_open_ = false;  // that line has not ended
};

}  // namespace baton::net
