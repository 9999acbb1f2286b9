#include "block_index.h"

#include "index/cache_blocks.h"
#include "index/match.h"

namespace baton::routing {

struct BlockIndex::State {
  trie::Runs runs;
  std::vector<trie::CacheBlocks> caches;
};

BlockIndex::BlockIndex() : state_(std::make_unique<State>()) {}
BlockIndex::~BlockIndex() = default;

void BlockIndex::reset(CacheId cache, std::size_t max_blocks) {
  auto& caches = state_->caches;
  while (caches.size() <= cache)
    caches.emplace_back(state_->runs, static_cast<CacheId>(caches.size()));
  caches[cache].reset(max_blocks);
}

void BlockIndex::apply(CacheId cache, const KvEvent& event) {
  if (cache >= state_->caches.size()) return;
  std::visit([&](const auto& change) { state_->caches[cache].apply(change); }, event);
}

void BlockIndex::match(std::span<const BlockHash> prompt, std::optional<BlockHash> tail,
                       Overlap& overlap) const {
  trie::match(state_->runs, state_->caches.size(), prompt, tail, overlap);
}

BlockIndex::CacheStats BlockIndex::stats(CacheId cache) const {
  return cache < state_->caches.size() ? state_->caches[cache].stats() : CacheStats{};
}

}  // namespace baton::routing
