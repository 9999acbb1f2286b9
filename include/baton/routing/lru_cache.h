#pragma once

#include <memory>
#include <span>
#include <vector>

#include "baton/routing/block_hash.h"

namespace baton::routing {

// A prefix cache that evicts as engines do: the least recently used prompt, from its end.
class LruCache {
 public:
  explicit LruCache(std::size_t capacity_blocks);
  LruCache(LruCache&&) noexcept;
  LruCache& operator=(LruCache&&) noexcept;
  ~LruCache();

  // How many leading blocks are held.
  std::size_t match(std::span<const BlockHash> prompt) const;
  // Stores or refreshes as much of the prompt as fits. Returns the blocks that had to go.
  std::vector<BlockHash> use(std::span<const BlockHash> prompt);
  std::size_t size() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::routing
