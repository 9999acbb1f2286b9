#pragma once

#include <string>
#include <vector>

#include "baton/base/budget.h"
#include "baton/base/text.h"

namespace baton::chat {

// A rendered conversation, and how it must be tokenized.
struct PromptText {
  std::string text;
  std::vector<ByteRange> plain;   // where no control token may be matched; sorted and disjoint
  std::vector<std::size_t> cuts;  // where tokenizing starts afresh; sorted, and inside no range

  PromptText& append(std::string_view piece) {
    Budget::require_text(text.size() + piece.size());
    Budget::charge_copy(piece.size());
    text += piece;
    return *this;
  }

  PromptText& append_plain(std::string_view piece) {
    if (!piece.empty()) plain.push_back({text.size(), text.size() + piece.size()});
    return append(piece);
  }
};

}  // namespace baton::chat
