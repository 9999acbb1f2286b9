#pragma once

#include <memory>

#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/routing/block_hash.h"

#include "holders.h"

namespace baton::routing::trie {

using RunId = std::uint32_t;
inline constexpr RunId kNoRun = UINT32_MAX;

// Blocks that follow each other in a prompt.
struct Run {
  // Bounds the holes that one change has to look through.
  static constexpr std::uint16_t kMaxBlocks = 1024;

  std::vector<BlockHash> hashes;
  Holders holders;
  // These two only choose what an overflowing cache forgets. The parent's id may have been reused.
  RunId parent = kNoRun;
  std::uint32_t last_store = 0;
  // The second at which a prompt last matched it or was stored in it. Only `sole_blocks` reads it.
  mutable std::uint32_t last_use = 0;
};

struct Place {
  RunId run = kNoRun;  // none stands before a prompt's first block
  std::uint16_t offset = 0;

  bool operator==(const Place&) const = default;
};

// The blocks of all caches, each once, as a path-compressed trie. A hash stands for its whole
// prefix, so one table of the runs' first hashes replaces the edges. A branch thus splits no run,
// a block never moves, and a run outlives the loss of its parent.
class Runs {
 public:
  Run& operator[](RunId id) { return *runs_[id]; }
  const Run* starting_with(BlockHash hash) const;
  // Not every id below the limit is in use.
  std::size_t id_limit() const { return runs_.size(); }
  const Run* find(RunId id) const { return id < runs_.size() ? runs_[id].get() : nullptr; }

  // Finds or adds the block after `parent`. If it is new, up to `more` others will follow it.
  Place place(Place parent, BlockHash hash, std::size_t more);
  // Frees the blocks after the last that anyone holds.
  void trim(RunId id);

  void mark_stored(RunId id) {
    runs_[id]->last_store = ++stores_;
    runs_[id]->last_use = second;
  }
  // Numbers these runs and their ancestors: the latest stored to first, but each after its parent.
  boost::unordered_flat_map<RunId, std::size_t> rank(std::vector<RunId> ids) const;

  std::uint32_t second = 0;  // the time, as last told

 private:
  RunId add(BlockHash first);

  std::vector<std::unique_ptr<Run>> runs_;
  std::vector<RunId> free_ids_;
  boost::unordered_flat_map<BlockHash, RunId> by_first_hash_;
  std::uint32_t stores_ = 0;  // wraps around
};

}  // namespace baton::routing::trie
