#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace baton::routing::trie {

// Offsets in a run, from `begin` up to but not including `end`.
struct Range {
  static Range at(std::uint16_t offset) { return {offset, static_cast<std::uint16_t>(offset + 1)}; }

  std::uint16_t begin = 0;
  std::uint16_t end = 0;

  bool operator==(const Range&) const = default;
};

// Caches are taken in groups of 32, so that a lookup advances a whole group in one step. Each has
// two bits of a word: a low one for its blocks on the GPU, and a high one for those in any tier.
inline constexpr std::uint32_t kGroupSize = 32;

struct Holder {
  static Holder on_gpu(std::uint32_t cache) {
    return {cache / kGroupSize, std::uint64_t{1} << (cache % kGroupSize)};
  }
  static Holder in_any_tier(std::uint32_t cache) {
    return {cache / kGroupSize, on_gpu(cache).bit << kGroupSize};
  }

  std::uint32_t group;
  std::uint64_t bit;
};

// Who holds which blocks of one run. A holder's ranges never touch, so each ends at a hole.
class Holders {
 public:
  // All those of one group that hold exactly this range.
  struct Share {
    std::uint32_t group;
    Range range;
    std::uint64_t bits;
  };

  // Returns the parts of `range` that it held already.
  std::vector<Range> add(Holder holder, Range range);
  void remove(Holder holder, Range range);

  // Ordered by group.
  std::span<const Share> shares() const { return shares_; }
  // Where the last range ends, of one holder or of all.
  std::size_t reach(Holder holder) const;
  std::size_t reach() const;

 private:
  void join(Holder holder, Range range);
  void drop_empty(std::uint32_t group);

  std::vector<Share> shares_;
};

}  // namespace baton::routing::trie
