#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "baton/base/text.h"

namespace baton::chat {

// Finds markers in text that arrives in pieces. It holds back only what could still become one, and
// finds the same however the text was cut.
class Scanner {
 public:
  // An empty one is left out. Of two that begin at the same place, the earlier in the list wins.
  using Markers = std::initializer_list<std::string_view>;
  // The marker that was taken, empty if there is none, or nothing until more text has come.
  using Found = std::optional<std::string_view>;

  void feed(std::string_view text);
  // No more text will come.
  void close() { closed_ = true; }
  bool at_end() const { return closed_ && next_ == text_.size(); }

  // Moves text to `out`, up to a marker, the end, or the character that reaches a size of `limit`.
  Found until(Markers markers, std::string& out, std::size_t limit = std::string::npos);
  // Takes a marker that stands right here.
  Found take(Markers markers);
  // The same, after moving white space to `space`.
  Found next(Markers markers, std::string& space);
  // The text from here to `marker`, which it leaves in place. Empty if that is not within `limit`.
  Found look_ahead_to(std::string_view marker, std::size_t limit) const;
  // After `close`: takes the rest, if that is the beginning of a marker.
  void skip_fragment(Markers markers);
  // Puts back the marker that was just taken.
  void unread(std::string_view marker);

  // Keeps what is taken from the marker just taken on, in case it turns out to be no markup.
  void record_from(std::string_view marker) { recorded_ = marker; }
  bool is_recording() const { return recorded_.has_value(); }
  std::string stop_recording();

  // In all the text so far.
  std::size_t position() const { return dropped_ + next_; }
  // Keeps the text from here on, so that `rewind` can come back to it.
  void set_mark() { mark_ = next_; }
  void drop_mark() { mark_.reset(); }
  void rewind();
  std::string_view taken_since_mark() const {
    return std::string_view(text_).substr(*mark_, next_ - *mark_);
  }
  // `edit` may change the text that has not been taken.
  void edit_rest(const std::function<void(std::string&)>& edit);

 private:
  Found match(Markers markers, std::size_t at) const;
  std::string_view advance(std::size_t bytes);

  std::string text_;
  std::size_t next_ = 0;
  std::size_t dropped_ = 0;  // from the front of `text_`
  std::optional<std::size_t> mark_;
  bool closed_ = false;
  std::optional<std::string> recorded_;
};

}  // namespace baton::chat
