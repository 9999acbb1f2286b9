#pragma once

#include <array>

#include "../block_index.h"
#include "handle_table.h"
#include "holdings.h"

namespace baton::routing::trie {

// Follows one cache's events: which block each handle names, in which tiers and how many copies.
class CacheBlocks {
 public:
  CacheBlocks(Runs& runs, CacheId cache) : runs_(&runs), holdings_(runs, cache) {}

  void reset(std::size_t max_blocks);
  void apply(const BlocksStored& stored);
  void apply(const BlocksRemoved& removed);
  void apply(const CacheCleared& cleared);

  BlockIndex::CacheStats stats() const { return {blocks_.size(), orphans_, overflows_}; }

 private:
  using Block = HandleTable::Block;

  void add_copy(Block& block, const BlocksStored& stored);
  bool remove_spare_copy(EngineHandle handle, Tier tier);
  void cut_back();
  std::vector<RunId> runs_in_use() const;

  Runs* runs_;
  Holdings holdings_;
  HandleTable blocks_;
  // The copies beyond the first, by tier. Few blocks have any.
  boost::unordered_flat_map<EngineHandle, std::array<std::uint32_t, 2>> spare_copies_;
  std::size_t max_blocks_ = 0;
  std::uint64_t orphans_ = 0;
  std::uint64_t overflows_ = 0;
};

}  // namespace baton::routing::trie
