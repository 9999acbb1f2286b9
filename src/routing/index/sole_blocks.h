#pragma once

#include "../block_index.h"
#include "runs.h"

namespace baton::routing::trie {

// `BlockIndex::sole_blocks`.
std::vector<double> sole_blocks(const Runs& runs, std::span<const CacheOwner> owners);

}  // namespace baton::routing::trie
