#include "block_index.h"

#include "index/cache_blocks.h"
#include "index/match.h"
#include "index/sole_blocks.h"

namespace baton::routing {

struct BlockIndex::State {
  trie::Runs runs;
  std::vector<trie::CacheBlocks> caches;
  bool has_seen_hybrid = false;  // other models are spared a step for each cache
};

BlockIndex::BlockIndex() : state_(std::make_unique<State>()) {}
BlockIndex::~BlockIndex() = default;

void BlockIndex::reset(CacheId cache, std::size_t max_blocks, bool guesses_checkpoints) {
  auto& caches = state_->caches;
  while (caches.size() <= cache)
    caches.emplace_back(state_->runs, static_cast<CacheId>(caches.size()));
  caches[cache].reset(max_blocks, guesses_checkpoints);
}

std::shared_ptr<CacheFollower> BlockIndex::follower(CacheId cache) const {
  return state_->caches[cache].handles();
}

BlockIndex::Applied BlockIndex::apply(CacheId cache, const SaltOf& salt_of) {
  const Applied applied = state_->caches[cache].apply_update(salt_of);
  if (state_->caches[cache].is_hybrid()) state_->has_seen_hybrid = true;
  return applied;
}

void BlockIndex::match(std::span<const BlockHash> prompt, std::optional<BlockHash> tail,
                       Overlap& overlap) const {
  trie::match(state_->runs, state_->caches.size(), prompt, tail, overlap);
  if (!state_->has_seen_hybrid) return;
  for (CacheId id = 0; id < state_->caches.size(); ++id) {
    const trie::CacheBlocks& cache = state_->caches[id];
    if (!cache.is_hybrid()) continue;
    overlap.in_any_tier[id] = cache.expected_hit(prompt.first(overlap.in_any_tier[id]));
    overlap.on_gpu[id] = std::min(overlap.on_gpu[id], overlap.in_any_tier[id]);
  }
}

void BlockIndex::set_time(TimePoint now) {
  const auto second = static_cast<std::uint32_t>(to_seconds(now.time_since_epoch()));
  state_->runs.second = std::max(state_->runs.second, second);
}

std::vector<double> BlockIndex::sole_blocks(std::span<const CacheOwner> owners) const {
  return trie::sole_blocks(state_->runs, owners);
}

BlockIndex::CacheStats BlockIndex::stats(CacheId cache) const {
  return cache < state_->caches.size() ? state_->caches[cache].stats() : CacheStats{};
}

}  // namespace baton::routing
