#include "merge_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <queue>

#include "baton/base/error.h"

namespace baton::tokenizer {
namespace {

constexpr int kRankBits = 64 - 2 * kTokenIdBits;
constexpr std::uint32_t kNoRank = (1U << kRankBits) - 1;
constexpr std::uint64_t kEmptySlot = ~0ULL;  // whose rank bits read as kNoRank

// Up to this many symbols, scanning for the best pair is faster than keeping a heap.
constexpr std::size_t kMaxScanned = 64;

std::uint64_t pair_of(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << kTokenIdBits | static_cast<std::uint64_t>(right);
}

}  // namespace

MergeTable::MergeTable(std::span<const Merge> merges)
    : slots_(std::bit_ceil(2 * merges.size() + 1), kEmptySlot) {
  for (const Merge& merge : merges) {
    if (merge.rank >= kNoRank) throw_invalid("there are more than {} merges", kNoRank);
    const std::uint64_t pair = pair_of(merge.left, merge.right);
    slots_[slot_of(pair)] = pair << kRankBits | merge.rank;
    if (merge.rank >= results_.size()) results_.resize(merge.rank + 1);
    results_[merge.rank] = merge.result;
  }
}

std::size_t MergeTable::slot_of(std::uint64_t pair) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = (pair * 0x9e3779b97f4a7c15) >> 40 & mask;
  while (slots_[at] != kEmptySlot && slots_[at] >> kRankBits != pair) at = (at + 1) & mask;
  return at;
}

std::uint32_t MergeTable::rank_of(TokenId left, TokenId right) const {
  return slots_[slot_of(pair_of(left, right))] & kNoRank;
}

std::size_t MergeTable::apply(std::span<TokenId> symbols) const {
  if (symbols.size() < 2) return symbols.size();
  return symbols.size() <= kMaxScanned ? apply_by_scanning(symbols) : apply_with_heap(symbols);
}

std::size_t MergeTable::apply_by_scanning(std::span<TokenId> symbols) const {
  std::size_t count = symbols.size();
  std::array<std::uint32_t, kMaxScanned> ranks;  // of each symbol with the next
  for (std::size_t i = 0; i + 1 < count; ++i) ranks[i] = rank_of(symbols[i], symbols[i + 1]);
  while (count > 1) {
    const std::size_t at = std::min_element(&ranks[0], &ranks[count - 1]) - ranks.data();
    if (ranks[at] == kNoRank) break;
    symbols[at] = results_[ranks[at]];
    --count;
    for (std::size_t i = at + 1; i < count; ++i) symbols[i] = symbols[i + 1];
    for (std::size_t i = at + 1; i + 1 < count; ++i) ranks[i] = ranks[i + 1];
    if (at > 0) ranks[at - 1] = rank_of(symbols[at - 1], symbols[at]);
    if (at + 1 < count) ranks[at] = rank_of(symbols[at], symbols[at + 1]);
  }
  return count;
}

std::size_t MergeTable::apply_with_heap(std::span<TokenId> symbols) const {
  struct Link {
    std::uint32_t previous;
    std::uint32_t next;
    std::uint32_t rank;  // with the next symbol
  };
  const auto count = static_cast<std::uint32_t>(symbols.size());
  std::vector<Link> links(count);
  // A rank above a position. An entry is stale once its link has another rank.
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> heap;
  const auto rank_pair_at = [&](std::uint32_t at) {
    Link& link = links[at];
    link.rank = link.next < count ? rank_of(symbols[at], symbols[link.next]) : kNoRank;
    if (link.rank != kNoRank) heap.push(std::uint64_t{link.rank} << 32 | at);
  };

  for (std::uint32_t at = 0; at < count; ++at) {
    links[at] = {.previous = at - 1, .next = at + 1};
    rank_pair_at(at);
  }
  while (!heap.empty()) {
    const auto at = static_cast<std::uint32_t>(heap.top());
    const auto rank = static_cast<std::uint32_t>(heap.top() >> 32);
    heap.pop();
    Link& link = links[at];
    if (link.rank != rank) continue;
    symbols[at] = results_[rank];
    links[link.next].rank = kNoRank;
    link.next = links[link.next].next;
    if (link.next < count) links[link.next].previous = at;
    rank_pair_at(at);
    if (at > 0) rank_pair_at(link.previous);
  }

  std::size_t kept = 0;
  for (std::uint32_t at = 0; at < count; at = links[at].next) symbols[kept++] = symbols[at];
  return kept;
}

}  // namespace baton::tokenizer
