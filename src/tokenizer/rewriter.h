#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/text.h"

namespace baton::tokenizer {

// Edits a text in passes from left to right, and keeps marked ranges on the characters they
// cover. A text that no pass changes is never copied.
class Rewriter {
 public:
  explicit Rewriter(std::string_view text, std::vector<ByteRange> marks = {})
      : text_(text), marks_(std::move(marks)) {}
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  // The text and its marks as of the last finished pass.
  std::string_view text() const { return text_; }
  std::span<const ByteRange> marks() const { return marks_; }
  // Whether the text still starts with its first character, or with what replaced it.
  bool keeps_start() const { return keeps_start_; }
  void lose_start() { keeps_start_ = false; }

  void replace(ByteRange range, std::string_view replacement);
  void finish_pass();

 private:
  void move_marks(ByteRange range, std::size_t replacement_size);

  std::string_view text_;
  std::vector<ByteRange> marks_;
  std::string storage_;  // behind text_, once it has been changed
  bool keeps_start_ = true;

  std::string output_;
  bool edited_ = false;
  std::size_t copied_ = 0;       // how much of text_ the output covers
  std::size_t moved_edges_ = 0;  // of the marks, two to each
};

}  // namespace baton::tokenizer
