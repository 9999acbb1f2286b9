#include "rewriter.h"

namespace baton::tokenizer {

void Rewriter::replace(ByteRange range, std::string_view replacement) {
  if (!edited_) output_.reserve(text_.size() + replacement.size());
  edited_ = true;
  if (range.begin == 0 && range.end > 0 && replacement.empty()) lose_start();
  output_ += text_.substr(copied_, range.begin - copied_);
  move_marks(range, replacement.size());
  output_ += replacement;
  copied_ = range.end;
}

void Rewriter::finish_pass() {
  if (!edited_) return;
  replace({text_.size(), text_.size()}, "");
  storage_.swap(output_);
  text_ = storage_;
  output_.clear();
  edited_ = false;
  copied_ = 0;
  moved_edges_ = 0;
}

// The output has reached `range.begin`. A mark that covers part of the range grows to cover all
// of the replacement.
void Rewriter::move_marks(ByteRange range, std::size_t replacement_size) {
  for (; moved_edges_ < 2 * marks_.size(); ++moved_edges_) {
    ByteRange& mark = marks_[moved_edges_ / 2];
    const bool is_end = moved_edges_ % 2 == 1;
    std::size_t& edge = is_end ? mark.end : mark.begin;
    if (edge <= range.begin) {
      edge = output_.size() - (range.begin - edge);
    } else if (edge < range.end) {
      edge = output_.size() + (is_end ? replacement_size : 0);
    } else {
      return;
    }
  }
}

}  // namespace baton::tokenizer
