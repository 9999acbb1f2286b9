#pragma once

#include <unordered_map>

#include "baton/routing/block_hash.h"

namespace baton::routing {

// Recognises a prefix that unrelated prompts branch from, such as a system prompt. Following the
// cache would send them all to the first rank that saw it. A conversation is not such a prefix:
// each turn matches further than the last.
class SharedHeads {
 public:
  struct Head {
    BlockHash last_block;
    std::size_t tokens;
    std::size_t holders;
  };

  // Counts one more prompt whose best match ends at `last_block`.
  void count(BlockHash last_block, std::size_t tokens);
  bool is_shared(BlockHash last_block) const;
  // Whether it is in such demand that one more of the fleet's `ranks` should get a copy.
  bool wants_copy(const Head& head, std::size_t ranks) const;

 private:
  struct Branches {
    std::size_t ever = 0;
    double lately = 0;  // of a long head, without the first, which every turn has
  };

  std::unordered_map<BlockHash, Branches> branches_;
  double all_lately_ = 0;
};

}  // namespace baton::routing
