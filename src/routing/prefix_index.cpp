#include "prefix_index.h"

namespace baton::routing {

void PrefixIndex::apply(const KvEvent& event) {
  std::visit([this](const auto& change) { update(change); }, event);
}

std::size_t PrefixIndex::match(std::span<const BlockHash> prompt) const {
  std::size_t blocks = 0;
  while (blocks < prompt.size() && handle_counts_.contains(prompt[blocks])) ++blocks;
  return blocks;
}

void PrefixIndex::update(const BlocksStored& stored) {
  BlockHash hash = stored.salt.value_or(salt_hash(""));
  if (stored.parent) {
    const auto parent = by_handle_.find(*stored.parent);
    // The parent was stored before we listened, so these blocks cannot be placed.
    if (parent == by_handle_.end()) return;
    hash = parent->second;
  }
  for (const BlocksStored::Block& block : stored.blocks) {
    hash = chain_hash(hash, block.content);
    if (by_handle_.emplace(block.handle, hash).second) ++handle_counts_[hash];
  }
}

void PrefixIndex::update(const BlocksRemoved& removed) {
  for (const EngineHandle handle : removed.handles) {
    const auto block = by_handle_.find(handle);
    if (block == by_handle_.end()) continue;
    if (--handle_counts_[block->second] == 0) handle_counts_.erase(block->second);
    by_handle_.erase(block);
  }
}

void PrefixIndex::update(const CacheCleared&) {
  *this = {};
}

}  // namespace baton::routing
