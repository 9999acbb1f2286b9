#include "cache_blocks.h"

#include <algorithm>
#include <utility>

#include <boost/unordered/unordered_flat_set.hpp>

#include "shrink.h"

namespace baton::routing::trie {
namespace {

constexpr std::size_t kGpu = std::to_underlying(Tier::gpu);
constexpr std::size_t kHost = std::to_underlying(Tier::host);
constexpr std::uint64_t kGuessedGroup = UINT64_MAX;

// The items whose blocks are to be fetched before item `index` is worked on.
template <class Item>
std::span<const Item> due_at(std::size_t index, const std::vector<Item>& items) {
  constexpr std::size_t kAtOnce = 64;
  return std::span(items).subspan(
      index, index % kAtOnce == 0 ? std::min(kAtOnce, items.size() - index) : 0);
}

// A block keeps the hashes of the holes before it, so scattered blocks whose removals were lost
// could take far more memory than their number says.
bool fits(std::size_t blocks, std::size_t extent, std::size_t max_blocks) {
  constexpr std::size_t kHashesPerBlock = 4;
  return blocks <= max_blocks && extent / kHashesPerBlock <= max_blocks;
}

}  // namespace

void CacheBlocks::reset(std::size_t max_blocks, bool guesses_checkpoints) {
  apply(CacheCleared{});
  max_blocks_ = max_blocks;
  guesses_checkpoints_ = guesses_checkpoints;
  orphans_ = 0;
  overflows_ = 0;
}

void CacheBlocks::apply(const BlocksStored& stored) {
  // The block before the next one, unless that is unknown.
  std::optional<Place> parent;
  if (!stored.parent) {
    parent.emplace();
  } else if (const Block* block = blocks_.find(*stored.parent)) {
    parent = block->place();
  }

  const std::size_t count = stored.blocks.size();
  for (std::size_t i = 0; i < count; ++i) {
    blocks_.fetch(due_at(i, stored.blocks), [](const auto& block) { return block.handle; });
    const auto& [handle, content] = stored.blocks[i];
    // A handle that we know keeps its place, and so can take up a chain whose start is unknown.
    Block* block = blocks_.find(handle);
    if (block == nullptr && parent) {
      const BlockHash before = parent->run == kNoRun ? stored.salt.value_or(salt_hash(""))
                                                     : (*runs_)[parent->run].hashes[parent->offset];
      const BlockHash hash = chain_hash(before, content);
      block = &blocks_.insert(handle, runs_->place(*parent, hash, count - i - 1));
    }
    if (block != nullptr) {
      add_copy(*block, stored);
      parent = block->place();
    } else {
      ++orphans_;
    }
  }

  for (const EngineHandle handle : stored.by_handle) {
    if (Block* block = blocks_.find(handle)) {
      add_copy(*block, stored);
    } else {
      ++orphans_;
    }
  }
  holdings_.flush();
  if (guesses_checkpoints_ && stored.tier == Tier::gpu) guess_checkpoints(stored);
  if (!fits(blocks_.size(), holdings_.extent(), max_blocks_)) cut_back();
}

// An engine keeps a checkpoint where a request ends, and where one has branched off.
void CacheBlocks::guess_checkpoints(const BlocksStored& stored) {
  checkpoints_.require(kGuessedGroup, {}, max_blocks_);
  const auto mark = [&](EngineHandle handle) {
    const Block* block = blocks_.find(handle);
    if (block != nullptr && !checkpoints_.contains(kGuessedGroup, handle))
      checkpoints_.add(kGuessedGroup, handle, hash_of(*block));
  };
  if (stored.parent) mark(*stored.parent);
  if (!stored.blocks.empty()) mark(stored.blocks.back().handle);
}

void CacheBlocks::apply(const GroupChanged& changed) {
  checkpoints_.require(changed.group, changed.need, max_blocks_);
  for (const EngineHandle handle : changed.handles) {
    if (changed.is_removal) {
      checkpoints_.remove(changed.group, handle);
    } else if (const Block* block = blocks_.find(handle)) {
      checkpoints_.add(changed.group, handle, hash_of(*block));
    }
  }
}

// Past a guessed checkpoint a sliding window may still be there, and a recurrent state is not.
std::uint32_t CacheBlocks::expected_hit(std::span<const BlockHash> blocks) const {
  const std::size_t usable = checkpoints_.usable(blocks);
  return usable + (guesses_checkpoints_ ? (blocks.size() - usable) / 2 : 0);
}

void CacheBlocks::add_copy(Block& block, const BlocksStored& stored) {
  const std::size_t tier = std::to_underlying(stored.tier);
  const bool is_new = !block.in_tier[kGpu] && !block.in_tier[kHost];
  if (!std::exchange(block.in_tier[tier], true)) {
    holdings_.add(block.place(), {.on_gpu = tier == kGpu, .in_any_tier = is_new});
  } else if (stored.counts_copies) {
    ++spare_copies_[block.handle][tier];
  }
}

void CacheBlocks::apply(const BlocksRemoved& removed) {
  const std::size_t tier = std::to_underlying(removed.tier);
  for (std::size_t i = 0; i < removed.handles.size(); ++i) {
    blocks_.fetch(due_at(i, removed.handles));
    Block* const block = blocks_.find(removed.handles[i]);
    if (block == nullptr || remove_spare_copy(block->handle, removed.tier)) continue;
    if (!std::exchange(block->in_tier[tier], false)) continue;
    const bool is_gone = !block->in_tier[kGpu] && !block->in_tier[kHost];
    holdings_.remove(block->place(), {.on_gpu = tier == kGpu, .in_any_tier = is_gone});
    if (is_gone && guesses_checkpoints_) checkpoints_.remove(kGuessedGroup, block->handle);
    if (is_gone) blocks_.erase(*block);
  }
  holdings_.flush();
  blocks_.shrink_if_sparse();
  shrink_if_sparse(spare_copies_);
}

bool CacheBlocks::remove_spare_copy(EngineHandle handle, Tier tier) {
  if (spare_copies_.empty()) return false;
  const auto found = spare_copies_.find(handle);
  if (found == spare_copies_.end() || found->second[std::to_underlying(tier)] == 0) return false;
  --found->second[std::to_underlying(tier)];
  if (found->second[kGpu] == 0 && found->second[kHost] == 0) spare_copies_.erase(found);
  return true;
}

void CacheBlocks::apply(const CacheCleared&) {
  holdings_.clear(runs_in_use());
  blocks_ = {};
  checkpoints_ = {};
  spare_copies_ = decltype(spare_copies_)();
}

// Emptying the cache would be simpler, but an engine does not announce a system prompt again, and
// every later store under it would be an orphan.
void CacheBlocks::cut_back() {
  ++overflows_;
  struct Ranked {
    std::pair<std::size_t, std::uint16_t> order;  // the run's rank, and the offset in it
    EngineHandle handle;
  };
  const auto ranks = runs_->rank(runs_in_use());
  std::vector<Ranked> ranked;
  ranked.reserve(blocks_.size());
  blocks_.for_each([&](const Block& block) {
    ranked.push_back({{ranks.at(block.run), block.offset}, block.handle});
  });
  std::ranges::sort(ranked, {}, &Ranked::order);

  // Some room is left, or the next store would sort them all again.
  const std::size_t target = max_blocks_ - max_blocks_ / 8;
  for (; !fits(blocks_.size(), holdings_.extent(), target); ranked.pop_back()) {
    const EngineHandle handle = ranked.back().handle;
    Block& block = *blocks_.find(handle);
    holdings_.remove(block.place(), {.on_gpu = block.in_tier[kGpu], .in_any_tier = true});
    holdings_.flush();
    blocks_.erase(block);
    spare_copies_.erase(handle);
  }
  blocks_.shrink_if_sparse();
  shrink_if_sparse(spare_copies_);
}

std::vector<RunId> CacheBlocks::runs_in_use() const {
  boost::unordered_flat_set<RunId> ids;
  blocks_.for_each([&](const Block& block) { ids.insert(block.run); });
  return {ids.begin(), ids.end()};
}

}  // namespace baton::routing::trie
