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

struct CacheCleared {};

// A change to one rank's cache.
using KvEvent = std::variant<BlocksStored, BlocksRemoved, CacheCleared>;

}  // namespace baton::routing
