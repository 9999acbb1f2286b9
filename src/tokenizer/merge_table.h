#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "huge_pages.h"
#include "vocabulary.h"

namespace baton::tokenizer {

struct Merge {
  TokenId left = 0;
  TokenId right = 0;
  TokenId result = 0;
  std::uint32_t rank = 0;  // lower ranks merge first; merges of one rank have one result
};

// The merge rules, and the algorithm that applies them.
class MergeTable {
 public:
  MergeTable() = default;
  explicit MergeTable(std::span<const Merge> merges);

  // Merges the pair of lowest rank, the leftmost among equals, until no pair has a rank. Returns
  // how many symbols are left at the front of `symbols`.
  std::size_t apply(std::span<TokenId> symbols) const;

 private:
  std::size_t apply_by_scanning(std::span<TokenId> symbols) const;
  std::size_t apply_with_heap(std::span<TokenId> symbols) const;
  std::size_t slot_of(std::uint64_t pair) const;
  std::uint32_t rank_of(TokenId left, TokenId right) const;

  Table<std::uint64_t> slots_;    // left, right and rank, from the top bit down
  std::vector<TokenId> results_;  // by rank
};

}  // namespace baton::tokenizer
