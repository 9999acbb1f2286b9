#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "huge_pages.h"
#include "vocabulary.h"

namespace baton::tokenizer {

struct Merge {
  TokenId left = 0;
  TokenId right = 0;
  TokenId result = 0;
  std::uint32_t rank = 0;  // lower ranks merge first; merges of one rank have one result
};

// The rank of each pair of tokens that merges.
class MergeTable {
 public:
  static constexpr int kRankBits = 64 - 2 * kTokenIdBits;
  static constexpr std::uint32_t kNoRank = (1U << kRankBits) - 1;

  MergeTable() = default;
  // Of two merges of one pair, the later counts.
  explicit MergeTable(std::span<const Merge> merges);

  std::uint32_t rank_of(TokenId left, TokenId right) const {
    return slots_[slot_of(pair_of(left, right))] & kNoRank;
  }
  TokenId result_of(std::uint32_t rank) const { return results_[rank]; }

  void prefetch_rank(TokenId left, TokenId right) const {
    __builtin_prefetch(&slots_[home_of(pair_of(left, right))]);
  }
  void prefetch_result(std::uint32_t rank) const { __builtin_prefetch(&results_[rank]); }

 private:
  static constexpr std::uint64_t kEmptySlot = ~0ULL;  // whose rank bits read as kNoRank

  static std::uint64_t pair_of(TokenId left, TokenId right) {
    return static_cast<std::uint64_t>(left) << kTokenIdBits | static_cast<std::uint64_t>(right);
  }

  std::size_t home_of(std::uint64_t pair) const {
    return (pair * 0x9e3779b97f4a7c15) >> 40 & (slots_.size() - 1);
  }

  // The slot that holds `pair`, or else the empty one where it belongs.
  std::size_t slot_of(std::uint64_t pair) const {
    std::size_t at = home_of(pair);
    // One branch for both ways to stop: which of them it is cannot be predicted.
    while (std::min(slots_[at] ^ kEmptySlot, slots_[at] >> kRankBits ^ pair) != 0) {
      at = (at + 1) & (slots_.size() - 1);
    }
    return at;
  }

  Table<std::uint64_t> slots_;  // left, right and rank, from the top bit down
  Table<TokenId> results_;      // by rank
};

}  // namespace baton::tokenizer
