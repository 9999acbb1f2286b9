#pragma once

#include <map>

#include "baton/routing/router.h"

#include "prefix_index.h"
#include "recent_prompts.h"
#include "salt_witness.h"

namespace baton::routing {

// What we know of the cache in one place that a request can be sent to. That is a rank, or a whole
// worker whose engine picks the rank itself, and which then counts as its best rank.
class KnownCache {
 public:
  KnownCache(std::size_t block_size, bool events_show_salt);

  struct Match {
    std::size_t tokens = 0;
    // The last matched block, if the prompt goes on past it.
    std::optional<BlockHash> branch_point;
  };

  Match match(const PromptBlocks& prompt, TimePoint now);
  void note_sent(const Request& request, TimePoint now);
  void apply(std::size_t rank, const KvEvent& event);

  std::size_t blocks() const;
  // How many ranks have sent events.
  std::size_t ranks() const { return indexes_.size(); }

 private:
  std::size_t block_size_;
  std::map<std::size_t, PrefixIndex> indexes_;  // by rank
  RecentPrompts recent_;
  std::optional<SaltWitness> witness_;
};

}  // namespace baton::routing
