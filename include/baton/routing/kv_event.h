#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "baton/routing/block_hash.h"

namespace baton::routing {

// An engine's own name for a block. We never compute one: it only ties events together.
using EngineHandle = std::uint64_t;

struct BlocksStored {
  struct Block {
    EngineHandle handle;
    std::uint64_t content;
  };

  std::optional<EngineHandle> parent;  // of the first block; none at the start of a prompt
  std::optional<BlockHash> salt;       // none if the event shows none
  std::vector<Block> blocks;
};

struct BlocksRemoved {
  std::vector<EngineHandle> handles;
};

struct CacheCleared {};

// A change to one rank's cache.
using KvEvent = std::variant<BlocksStored, BlocksRemoved, CacheCleared>;

}  // namespace baton::routing
