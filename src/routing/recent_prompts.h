#pragma once

#include <deque>
#include <memory>

#include "baton/base/clock.h"
#include "baton/routing/block_hash.h"

namespace baton::routing {

// The prompts just sent to one rank. They count as cached until its events have had time to arrive,
// or else requests that share a prefix and come together would scatter.
class RecentPrompts {
 public:
  void add(std::shared_ptr<const PromptBlocks> prompt, TimePoint now);

  // The most leading blocks that `prompt` shares with one of them.
  std::size_t match(std::span<const BlockHash> prompt, std::size_t block_size, TimePoint now);

 private:
  struct Entry {
    std::shared_ptr<const PromptBlocks> prompt;
    TimePoint sent;
  };

  std::deque<Entry> entries_;
};

}  // namespace baton::routing
