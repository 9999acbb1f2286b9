#include "merging.h"

#include <algorithm>
#include <array>
#include <bit>
#include <queue>
#include <utility>

#include "baton/base/budget.h"

namespace baton::tokenizer {
namespace {

constexpr std::uint32_t kNoRank = MergeTable::kNoRank;
constexpr std::size_t kWordsAtOnce = 32;
constexpr std::size_t kMaxKeptSymbols = 1 << 16;

// Merges a short word one step at a time. Each step fetches what the next will read, so that many
// words taking turns wait for memory together.
class ShortWord {
 public:
  static constexpr std::size_t kMaxSize = 64;

  // Merges `*size` symbols in place, and leaves their new count in `*size`.
  void start(const MergeTable& table, TokenId* symbols, std::size_t* size) {
    symbols_ = symbols;
    size_ = size;
    alive_ = ~0ULL >> (kMaxSize - *size);
    stale_ = alive_ >> 1;
    pairs_.fill(kNoPair);
    for (std::size_t at = 1; at < *size; ++at) table.prefetch_rank(symbols[at - 1], symbols[at]);
  }

  void rank_pairs(const MergeTable& table) {
    for (; stale_ != 0; stale_ &= stale_ - 1) {
      const int at = std::countr_zero(stale_);
      const std::uint32_t rank = table.rank_of(symbols_[at], symbols_[next(at)]);
      pairs_[at] = static_cast<std::int32_t>(rank * kMaxSize + at);
    }
  }

  // Returns false, with the word finished, if no pair merges.
  bool choose_pair(const MergeTable& table) {
    best_ = lowest_pair();
    if (best_ >= kNoPair) {
      finish();
      return false;
    }
    table.prefetch_result(best_ / kMaxSize);
    return true;
  }

  void merge_pair(const MergeTable& table) {
    const int at = static_cast<int>(best_ % kMaxSize);
    const int absorbed = next(at);
    symbols_[at] = table.result_of(best_ / kMaxSize);
    alive_ ^= 1ULL << absorbed;
    pairs_[at] = pairs_[absorbed] = kNoPair;
    if (const std::uint64_t earlier = alive_ & ((1ULL << at) - 1)) {
      mark_stale(table, 63 - std::countl_zero(earlier));
    }
    if (alive_ >> at > 1) mark_stale(table, at);
  }

 private:
  static constexpr std::int32_t kNoPair = kNoRank * kMaxSize;
  static constexpr std::size_t kLanes = 16;

  int next(int at) const { return at + 1 + std::countr_zero(alive_ >> at >> 1); }

  void mark_stale(const MergeTable& table, int at) {
    stale_ |= 1ULL << at;
    table.prefetch_rank(symbols_[at], symbols_[next(at)]);
  }

  // In groups of a fixed size, which compile to vector code without branches.
  std::int32_t lowest_pair() const {
    std::int32_t lowest = kNoPair;
    for (std::size_t group = 0; group < *size_; group += kLanes) {
      for (std::size_t i = 0; i < kLanes; ++i) lowest = std::min(lowest, pairs_[group + i]);
    }
    return lowest;
  }

  void finish() {
    *size_ = 0;
    for (; alive_ != 0; alive_ &= alive_ - 1) {
      symbols_[(*size_)++] = symbols_[std::countr_zero(alive_)];
    }
  }

  TokenId* symbols_;
  std::size_t* size_;
  std::uint64_t alive_;  // the positions that still hold a symbol
  std::uint64_t stale_;  // those whose pair with the next symbol has to be ranked
  std::int32_t best_;
  std::array<std::int32_t, kMaxSize> pairs_;  // a rank above a position
};

// Keeps many short words under way, and gives a finished word's place to the next.
class Turns {
 public:
  explicit Turns(const MergeTable& table) : table_(table) {
    std::ranges::transform(words_, order_.begin(), [](ShortWord& word) { return &word; });
  }

  void add(TokenId* symbols, std::size_t* size) {
    while (active_ == kWordsAtOnce) step();
    order_[active_++]->start(table_, symbols, size);
  }

  void finish() {
    while (active_ > 0) step();
  }

 private:
  void step() {
    const auto words = std::span(order_).first(std::exchange(active_, 0));
    for (ShortWord* word : words) word->rank_pairs(table_);
    for (ShortWord*& word : words) {
      if (word->choose_pair(table_)) std::swap(word, order_[active_++]);
    }
    for (ShortWord* word : words.first(active_)) word->merge_pair(table_);
  }

  const MergeTable& table_;
  std::array<ShortWord, kWordsAtOnce> words_;
  std::array<ShortWord*, kWordsAtOnce> order_;  // the active ones first
  std::size_t active_ = 0;
};

// Takes n log n steps, and returns how many symbols are left.
std::size_t merge_long_word(const MergeTable& table, std::span<TokenId> symbols) {
  struct Link {
    std::uint32_t previous;
    std::uint32_t next;
    std::uint32_t rank;  // with the next symbol
  };
  const auto count = static_cast<std::uint32_t>(symbols.size());
  Budget::spend(count * static_cast<std::size_t>(std::bit_width(count)) / 2);
  Budget::require_memory(count, sizeof(Link) + 2 * sizeof(std::uint64_t));
  std::vector<Link> links(count);
  // A rank above a position. An entry is stale once its link has another rank.
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> heap;
  const auto rank_pair_at = [&](std::uint32_t at) {
    Link& link = links[at];
    link.rank = link.next < count ? table.rank_of(symbols[at], symbols[link.next]) : kNoRank;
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
    symbols[at] = table.result_of(rank);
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

}  // namespace

void WordBatch::end_word() {
  const std::size_t begin = words_.empty() ? 0 : words_.back().begin + words_.back().size;
  words_.push_back({begin, symbols_.size() - begin});
}

void WordBatch::merge(const MergeTable& table) {
  Turns turns(table);
  for (auto& [begin, size] : words_) {
    if (size > ShortWord::kMaxSize) {
      size = merge_long_word(table, {&symbols_[begin], size});
    } else if (size > 1) {
      turns.add(&symbols_[begin], &size);
    }
  }
  turns.finish();
}

void WordBatch::clear() {
  words_.clear();
  symbols_.clear();
  if (symbols_.capacity() > kMaxKeptSymbols) symbols_ = std::vector<TokenId>();
}

}  // namespace baton::tokenizer
