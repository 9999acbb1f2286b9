#pragma once

#include <span>
#include <vector>

#include "merge_table.h"

namespace baton::tokenizer {

// The symbols of many words, end to end.
class WordBatch {
 public:
  // Append a word's symbols here, and then end it.
  std::vector<TokenId>& symbols() { return symbols_; }
  void end_word();

  std::size_t size() const { return words_.size(); }
  std::span<const TokenId> operator[](std::size_t index) const {
    return std::span(symbols_).subspan(words_[index].begin, words_[index].size);
  }

  // In each word, merges the pair of lowest rank, the leftmost among equals, until no pair has one.
  void merge(const MergeTable& table);
  void clear();

 private:
  struct Word {
    std::size_t begin = 0;
    std::size_t size = 0;
  };

  std::vector<TokenId> symbols_;
  std::vector<Word> words_;
};

}  // namespace baton::tokenizer
