#include "sole_blocks.h"

#include <bit>
#include <cmath>

#include "baton/routing/survey.h"

namespace baton::routing::trie {
namespace {

// Bounds the time for which the routing thread is held up.
constexpr std::size_t kMostSampledRuns = 32'768;
constexpr double kUseHalfLifeSeconds = 300;

// Of the workers of one role, the one that reaches furthest into a run.
struct Furthest {
  void offer(CacheId candidate, std::size_t its_worker, Range its_range) {
    if (its_range.end <= range.end) {
      if (its_worker != worker) others_end = std::max(others_end, its_range.end);
      return;
    }
    if (its_worker != worker) others_end = range.end;
    cache = candidate;
    worker = its_worker;
    range = its_range;
  }
  int sole_blocks() const { return range.end - std::max(range.begin, others_end); }

  CacheId cache = 0;
  std::size_t worker = SIZE_MAX;
  Range range;
  std::uint16_t others_end = 0;
};

}  // namespace

std::vector<double> sole_blocks(const Runs& runs, std::span<const CacheOwner> owners) {
  std::vector<double> blocks(owners.size());
  const std::size_t stride = runs.id_limit() / kMostSampledRuns + 1;
  for (std::size_t first = 0; first < runs.id_limit(); first += stride) {
    // Ranks that take turns get evenly spaced ids, so an even sample could miss some altogether.
    const Run* run = runs.find(static_cast<RunId>(first + chain_hash(first, 0) % stride));
    if (run == nullptr) continue;
    ByRole<Furthest> furthest;
    for (const Holders::Share& share : run->holders.shares()) {
      for (auto in_any_tier = share.bits >> kGroupSize; in_any_tier != 0;
           in_any_tier &= in_any_tier - 1) {
        const CacheId cache = share.group * kGroupSize + std::countr_zero(in_any_tier);
        furthest[owners[cache].role].offer(cache, owners[cache].worker, share.range);
      }
    }
    const double age = static_cast<double>(runs.second) - run->last_use;
    const double weight = static_cast<double>(stride) * std::exp2(-age / kUseHalfLifeSeconds);
    for (const Role role : kRoles) {
      if (const int sole = furthest[role].sole_blocks(); sole > 0)
        blocks[furthest[role].cache] += weight * sole;
    }
  }
  return blocks;
}

}  // namespace baton::routing::trie
