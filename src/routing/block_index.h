#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "baton/base/clock.h"
#include "baton/base/role.h"
#include "baton/routing/cache_follower.h"

namespace baton::routing {

// One rank's cache. The owner numbers them densely from 0.
using CacheId = std::uint32_t;

// How much of a prompt each cache holds, by CacheId. A block after a missing one is of no use,
// and on a hybrid model neither is one after the last checkpoint.
struct Overlap {
  std::vector<std::uint32_t> on_gpu;       // leading blocks
  std::vector<std::uint32_t> in_any_tier;  // leading blocks; never fewer than on_gpu
  // Those that hold all of the blocks on the GPU, and the prompt's short last block as well.
  std::vector<CacheId> hold_tail;
  // Only `match` uses this.
  std::vector<std::pair<std::uint32_t, std::uint64_t>> scratch;
};

struct CacheOwner {
  std::size_t worker = 0;
  Role role = Role::both;
};

// The blocks that all ranks with one block size hold, as their events tell.
class BlockIndex {
 public:
  BlockIndex();
  ~BlockIndex();

  // Empties a cache, or adds one. Engines lose removals, so it is never let grow past `max_blocks`,
  // which counts both tiers: the branches that were extended longest ago are forgotten.
  // `guesses_checkpoints` is for a hybrid model whose engine sends no GroupChanged.
  void reset(CacheId cache, std::size_t max_blocks, bool guesses_checkpoints = false);
  // Each `reset` gives the cache a new one.
  std::shared_ptr<CacheFollower> follower(CacheId cache) const;

  // The salt of a prompt, from its first block's content and the salt that its event shows. Nothing
  // if that is in doubt.
  using SaltOf = std::function<std::optional<BlockHash>(std::uint64_t, std::optional<BlockHash>)>;
  struct Applied {
    bool has_gpu_stores = false;
    bool has_cleared = false;
  };
  // What the cache's follower has read. With no `salt_of`, the events show every salt.
  Applied apply(CacheId cache, const SaltOf& salt_of = {});

  // Sizes `overlap` for every cache that was ever reset, and allocates nothing once it is that
  // large.
  void match(std::span<const BlockHash> prompt, std::optional<BlockHash> tail,
             Overlap& overlap) const;

  // Blocks that are matched or stored from here on count as used at `now`.
  void set_time(TimePoint now);
  // By CacheId, as `owners` is: the blocks that no other worker of the same role holds. A block
  // counts for less the longer it has not been used. In a large index this is from a sample.
  std::vector<double> sole_blocks(std::span<const CacheOwner> owners) const;

  // Since the cache's last `reset`.
  struct CacheStats {
    std::size_t blocks = 0;     // in any tier, one for each handle
    std::uint64_t orphans = 0;  // blocks that were skipped, since their parent was unknown
  };
  CacheStats stats(CacheId cache) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::routing
