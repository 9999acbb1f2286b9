#pragma once

#include <array>

#include "baton/routing/cache_follower.h"

#include "cache_update.h"
#include "handle_table.h"

namespace baton::routing::trie {

// Which block each of one cache's handles names, in which tiers and how many copies. It touches
// nothing that caches share.
class CacheHandles final : public CacheFollower {
 public:
  using Block = HandleTable::Block;

  explicit CacheHandles(bool guesses_checkpoints) : guesses_checkpoints_(guesses_checkpoints) {}

  void read(std::span<const KvEvent> events) override;
  void settle() override;

  // Since the last `settle`.
  CacheUpdate& update() { return update_; }
  const HandleTable& blocks() const { return blocks_; }
  std::uint64_t orphans() const { return orphans_; }
  // Drops a block that it has, and returns the change that takes it out of the runs.
  Holdings::Change forget(EngineHandle handle);

 private:
  void read(const BlocksStored& stored);
  void read(const BlocksRemoved& removed);
  void read(GroupChanged changed);
  void read(const CacheCleared& cleared);

  Place add_block(const BlocksStored::Block& block, Place parent, const BlocksStored& stored);
  void add_copy(Block& block, const BlocksStored& stored);
  bool remove_spare_copy(EngineHandle handle, Tier tier);
  void add_step(const Holdings::Change& change);
  void guess_checkpoints(const BlocksStored& stored);

  const bool guesses_checkpoints_;
  HandleTable blocks_;
  // The copies beyond the first, by tier. Few blocks have any.
  boost::unordered_flat_map<EngineHandle, std::array<std::uint32_t, 2>> spare_copies_;
  CacheUpdate update_;
  std::uint64_t orphans_ = 0;
};

}  // namespace baton::routing::trie
