#pragma once

#include <unordered_map>

#include "baton/routing/block_hash.h"

namespace baton::routing {

// Recognises a prefix that unrelated prompts branch from, such as a system prompt. Following the
// cache would send them all to the first rank that saw it. A conversation is not such a prefix:
// each turn matches further than the last.
class SharedHeads {
 public:
  // Counts one more prompt whose best match ends at `last_block`.
  void count(BlockHash last_block);
  // Whether that prefix is in such demand that a rank beyond its present `holders` should get a
  // copy.
  bool wants_copy(BlockHash last_block, std::size_t prefix_tokens, std::size_t holders) const;

 private:
  std::unordered_map<BlockHash, std::size_t> branches_;
};

}  // namespace baton::routing
