#include "known_cache.h"

#include <algorithm>

namespace baton::routing {

KnownCache::KnownCache(std::size_t block_size, bool events_show_salt) : block_size_(block_size) {
  if (!events_show_salt) witness_.emplace();
}

KnownCache::Match KnownCache::match(const PromptBlocks& prompt, TimePoint now) {
  const auto hashes = prompt.reusable(block_size_);
  const std::optional<BlockHash> tail = prompt.tail(block_size_);
  std::size_t blocks = recent_.match(hashes, block_size_, now);
  for (const auto& [rank, index] : indexes_) {
    const std::size_t held = index.match(hashes);
    if (held == hashes.size() && tail && index.holds(*tail)) return {prompt.tokens() - 1};
    blocks = std::max(blocks, held);
  }
  const bool branches = blocks > 0 && blocks < hashes.size();
  return {blocks * block_size_, branches ? std::optional(hashes[blocks - 1]) : std::nullopt};
}

void KnownCache::note_sent(const Request& request, TimePoint now) {
  const auto& prompt = request.prompt;
  const auto opening = prompt->opening(block_size_);
  if (!opening) return;
  recent_.add(prompt, now);
  if (witness_) witness_->note_sent(*opening, prompt->salt(), request.salt_is_sent, now);
}

void KnownCache::apply(std::size_t rank, const KvEvent& event) {
  if (std::holds_alternative<CacheCleared>(event)) recent_ = {};
  PrefixIndex& index = indexes_[rank];
  const auto* stored = std::get_if<BlocksStored>(&event);
  if (!witness_ || stored == nullptr || stored->parent || stored->blocks.empty()) {
    index.apply(event);
  } else if (const auto salt = witness_->salt_of(*stored)) {
    index.apply(BlocksStored{.salt = salt, .blocks = stored->blocks});
  }
}

std::size_t KnownCache::blocks() const {
  std::size_t total = 0;
  for (const auto& [rank, index] : indexes_) total += index.size();
  return total;
}

}  // namespace baton::routing
