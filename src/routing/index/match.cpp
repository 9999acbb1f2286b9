#include "match.h"

#include <algorithm>
#include <array>
#include <bit>

namespace baton::routing::trie {
namespace {

// Sets the counts, which are still 0, of those in one group whose bits are set.
void set_counts(std::vector<std::uint32_t>& counts, std::size_t first, std::uint32_t bits,
                std::uint32_t blocks) {
  static constexpr auto kBits = [] {
    std::array<std::uint32_t, kGroupSize> each{};
    for (std::uint32_t i = 0; i < kGroupSize; ++i) each[i] = 1U << i;
    return each;
  }();
  std::uint32_t* const group = counts.data() + first;
  const bool are_several = (bits & (bits - 1)) != 0;
  if (are_several && first + kGroupSize <= counts.size()) {
    // In this form the compiler does four at a time.
    for (std::uint32_t i = 0; i < kGroupSize; ++i) group[i] |= (bits & kBits[i]) != 0 ? blocks : 0;
    return;
  }
  for (; bits != 0; bits &= bits - 1) group[std::countr_zero(bits)] = blocks;
}

// Goes down a prompt with the holders that have had every block so far. A count is written once,
// when its holder drops out, so a run costs a step for each group and none for each cache.
class Walk {
 public:
  Walk(std::size_t caches, Overlap& overlap) : overlap_(overlap), alive_(overlap.scratch) {
    for (auto* counts : {&overlap.on_gpu, &overlap.in_any_tier}) {
      counts->resize(caches);
      std::ranges::fill(*counts, 0U);
    }
    overlap.hold_tail.clear();
    overlap.hold_tail.reserve(caches);
    // The bits past the last cache hold nothing, so they drop out at 0, which is never written.
    alive_.resize((caches + kGroupSize - 1) / kGroupSize);
    for (std::uint32_t group = 0; group < alive_.size(); ++group) alive_[group] = {group, ~0ULL};
  }

  std::size_t depth() const { return depth_; }
  bool is_over() const { return alive_.empty(); }

  // Passes the first blocks of a run.
  void advance(const Holders& holders, std::size_t blocks) {
    const auto shares = holders.shares();
    auto share = shares.begin();
    auto kept = alive_.begin();
    for (const auto [group, alive] : alive_) {
      std::uint64_t absent = alive;
      std::uint64_t through = 0;
      for (; share != shares.end() && share->group <= group; ++share) {
        if (share->group < group || share->range.begin > 0) continue;
        absent &= ~share->bits;
        if (share->range.end >= blocks) {
          through |= share->bits & alive;
        } else {
          drop_out(group, share->bits & alive, depth_ + share->range.end);
        }
      }
      drop_out(group, absent, depth_);
      if (through != 0) *kept++ = {group, through};
    }
    alive_.erase(kept, alive_.end());
    depth_ += blocks;
  }

  void find_tail(const Holders& holders, std::size_t offset) {
    const auto shares = holders.shares();
    auto share = shares.begin();
    for (const auto& [group, alive] : alive_) {
      std::uint64_t bits = 0;
      for (; share != shares.end() && share->group <= group; ++share) {
        if (share->group == group && share->range.begin <= offset && offset < share->range.end)
          bits |= share->bits;
      }
      for (auto on_gpu = static_cast<std::uint32_t>(bits & alive); on_gpu != 0;
           on_gpu &= on_gpu - 1)
        overlap_.hold_tail.push_back(group * kGroupSize + std::countr_zero(on_gpu));
    }
  }

  void finish() {
    for (const auto& [group, alive] : alive_) drop_out(group, alive, depth_);
  }

 private:
  void drop_out(std::size_t group, std::uint64_t bits, std::size_t depth) {
    if (bits == 0 || depth == 0) return;
    const auto blocks = static_cast<std::uint32_t>(depth);
    const std::size_t first = group * kGroupSize;
    if (bits == ~0ULL) {  // The usual end of a shared system prompt.
      std::fill_n(&overlap_.on_gpu[first], kGroupSize, blocks);
      std::fill_n(&overlap_.in_any_tier[first], kGroupSize, blocks);
      return;
    }
    set_counts(overlap_.on_gpu, first, static_cast<std::uint32_t>(bits), blocks);
    set_counts(overlap_.in_any_tier, first, static_cast<std::uint32_t>(bits >> kGroupSize), blocks);
  }

  Overlap& overlap_;
  decltype(Overlap::scratch)& alive_;  // the groups that have any, in order, and their bits
  std::size_t depth_ = 0;
};

}  // namespace

void match(const Runs& runs, std::size_t caches, std::span<const BlockHash> prompt,
           std::optional<BlockHash> tail, Overlap& overlap) {
  Walk walk(caches, overlap);
  const Run* run = nullptr;
  std::size_t blocks = 0;
  while (walk.depth() < prompt.size() && !walk.is_over()) {
    run = runs.starting_with(prompt[walk.depth()]);
    if (run == nullptr) break;
    run->last_use = runs.second;
    blocks = common_blocks(run->hashes, prompt.subspan(walk.depth()));
    walk.advance(run->holders, blocks);
  }
  if (tail && walk.depth() == prompt.size()) {
    if (run != nullptr && blocks < run->hashes.size() && run->hashes[blocks] == *tail) {
      walk.find_tail(run->holders, blocks);
    } else if (const Run* branch = runs.starting_with(*tail)) {
      walk.find_tail(branch->holders, 0);
    }
  }
  walk.finish();
}

}  // namespace baton::routing::trie
