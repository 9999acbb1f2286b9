#pragma once

#include <algorithm>
#include <string_view>

namespace baton::chat {

// Follows an answer's Markdown just far enough to tell whether a marker that comes next is likely
// to be quoted.
class Prose {
 public:
  void add(std::string_view text) {
    for (const char byte : text) {
      if (byte == '`') {
        ++backticks_;
        continue;
      }
      end_backticks();
      if (byte == '\n') is_in_span_ = line_has_words_ = false;
      line_has_words_ = line_has_words_ || (byte != ' ' && byte != '\t' && byte != '\n');
      last_ = byte;
    }
  }

  bool is_in_code() {
    const bool follows_backtick = backticks_ > 0;
    end_backticks();
    return is_in_fence_ || (is_in_span_ && follows_backtick);
  }
  // A real call begins a line, or follows the last word with no space.
  bool is_within_a_sentence() const {
    return line_has_words_ && std::string_view(" \"'(").contains(last_);
  }

 private:
  void end_backticks() {
    if (backticks_ >= 3 && !line_has_words_) is_in_fence_ = !is_in_fence_;
    if (backticks_ == 1 || backticks_ == 2) is_in_span_ = !is_in_span_;
    backticks_ = 0;
  }

  std::size_t backticks_ = 0;  // at the end of the text
  bool is_in_fence_ = false;
  bool is_in_span_ = false;
  bool line_has_words_ = false;
  char last_ = '\n';
};

}  // namespace baton::chat
