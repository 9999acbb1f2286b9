#pragma once

#include "../block_index.h"
#include "runs.h"

namespace baton::routing::trie {

// `BlockIndex::match`, for the caches numbered below `caches`.
void match(const Runs& runs, std::size_t caches, std::span<const BlockHash> prompt,
           std::optional<BlockHash> tail, Overlap& overlap);

}  // namespace baton::routing::trie
