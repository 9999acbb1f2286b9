#pragma once

#include <array>

#include "../block_index.h"
#include "checkpoints.h"
#include "handle_table.h"
#include "holdings.h"

namespace baton::routing::trie {

// Follows one cache's events: which block each handle names, in which tiers and how many copies.
class CacheBlocks {
 public:
  CacheBlocks(Runs& runs, CacheId cache) : runs_(&runs), holdings_(runs, cache) {}

  void reset(std::size_t max_blocks, bool guesses_checkpoints);
  void apply(const BlocksStored& stored);
  void apply(const BlocksRemoved& removed);
  void apply(const GroupChanged& changed);
  void apply(const CacheCleared& cleared);

  bool is_hybrid() const { return !checkpoints_.empty(); }
  // How many of the leading `blocks` of a prompt, all of which it holds, we expect to be a hit.
  std::uint32_t expected_hit(std::span<const BlockHash> blocks) const;

  BlockIndex::CacheStats stats() const { return {blocks_.size(), orphans_, overflows_}; }

 private:
  using Block = HandleTable::Block;

  BlockHash hash_of(const Block& block) const { return (*runs_)[block.run].hashes[block.offset]; }
  void guess_checkpoints(const BlocksStored& stored);
  void add_copy(Block& block, const BlocksStored& stored);
  bool remove_spare_copy(EngineHandle handle, Tier tier);
  void cut_back();
  std::vector<RunId> runs_in_use() const;

  Runs* runs_;
  Holdings holdings_;
  HandleTable blocks_;
  // The copies beyond the first, by tier. Few blocks have any.
  boost::unordered_flat_map<EngineHandle, std::array<std::uint32_t, 2>> spare_copies_;
  Checkpoints checkpoints_;
  bool guesses_checkpoints_ = false;
  std::size_t max_blocks_ = 0;
  std::uint64_t orphans_ = 0;
  std::uint64_t overflows_ = 0;
};

}  // namespace baton::routing::trie
