#pragma once

#include <string>
#include <vector>

#include "baton/base/text.h"

namespace baton::chat {

// A rendered conversation, and how it must be tokenized.
struct PromptText {
  std::string text;
  std::vector<ByteRange> plain;   // where no special token may be matched; sorted and disjoint
  std::vector<std::size_t> cuts;  // where tokenizing starts afresh; sorted, and inside no range

  void append_plain(std::string_view piece) {
    if (!piece.empty()) plain.push_back({text.size(), text.size() + piece.size()});
    text += piece;
  }
};

}  // namespace baton::chat
