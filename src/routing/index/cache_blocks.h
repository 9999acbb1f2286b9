#pragma once

#include "../block_index.h"
#include "cache_handles.h"
#include "checkpoints.h"

namespace baton::routing::trie {

// One cache's part in the index. It carries out the updates that the cache's handles work out.
class CacheBlocks {
 public:
  CacheBlocks(Runs& runs, CacheId cache) : runs_(&runs), holdings_(runs, cache) {}

  // Its handles may be in use on another thread, so it leaves them alone and takes new ones.
  void reset(std::size_t max_blocks, bool guesses_checkpoints);
  const std::shared_ptr<CacheHandles>& handles() const { return handles_; }
  BlockIndex::Applied apply_update(const BlockIndex::SaltOf& salt_of);

  bool is_hybrid() const { return !checkpoints_.empty(); }
  // How many of the leading `blocks` of a prompt, all of which it holds, we expect to be a hit.
  std::uint32_t expected_hit(std::span<const BlockHash> blocks) const;

  BlockIndex::CacheStats stats() const { return stats_; }

 private:
  BlockHash hash_at(Place place) const { return (*runs_)[place.run].hashes[place.offset]; }
  bool place_chain(const CacheUpdate::NewChain& chain, std::size_t first,
                   const BlockIndex::SaltOf& salt_of);
  void change_holdings(const Holdings::Change& change);
  void change_checkpoints(const CacheUpdate::CheckpointsChanged& step);
  void clear();
  bool fits(std::size_t max_blocks) const;
  void cut_back();

  Runs* runs_;
  Holdings holdings_;
  Checkpoints checkpoints_;
  std::shared_ptr<CacheHandles> handles_;
  bool guesses_checkpoints_ = false;
  std::size_t max_blocks_ = 0;
  BlockIndex::CacheStats stats_;
};

}  // namespace baton::routing::trie
