#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "baton/routing/block_hash.h"

namespace baton::routing {

// An engine's own name for a block. We never compute one: it only ties events together.
using EngineHandle = std::uint64_t;

// A block may be in both. The host stands for any memory that an engine offloads to.
enum class Tier : std::uint8_t { gpu, host };

struct BlocksStored {
  struct Block {
    EngineHandle handle;
    std::uint64_t content;
  };

  std::optional<EngineHandle> parent;  // of the first block; none at the start of a prompt
  std::optional<BlockHash> salt;       // none if the event shows none
  std::vector<Block> blocks;
  Tier tier = Tier::gpu;
  // Each store makes a copy that needs its own removal. Otherwise a repeated store changes nothing.
  bool counts_copies = false;
  // More blocks for this tier that came without tokens, so only an earlier store can place them.
  std::vector<EngineHandle> by_handle;
};

struct BlocksRemoved {
  std::vector<EngineHandle> handles;
  Tier tier = Tier::gpu;
};

// A hybrid model has layers that keep a sliding window or a recurrent state, in cache groups of
// their own. A hit can end only at a checkpoint, where each such group still has what it needs.
struct GroupChanged {
  // For a hit to end somewhere, the group must hold its last `blocks` blocks before that point.
  struct Need {
    std::size_t blocks = 1;
    std::size_t stride = 1;  // how many of the index's blocks one of the group's spans
  };

  std::uint64_t group = 0;
  Need need;
  bool is_removal = false;
  std::vector<EngineHandle> handles;  // those of the blocks that end where the group's do
};

struct CacheCleared {};

// A change to one rank's cache.
using KvEvent = std::variant<BlocksStored, BlocksRemoved, GroupChanged, CacheCleared>;

}  // namespace baton::routing
