#pragma once

#include <map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/routing/kv_event.h"

namespace baton::routing::trie {

// The blocks of one cache at which a hit on a hybrid model can end.
class Checkpoints {
 public:
  bool empty() const { return groups_.empty(); }

  // From here on the group limits hits, even while it holds nothing. Removals can get lost, so a
  // group that has more than `max_blocks` starts over.
  void require(std::uint64_t group, GroupChanged::Need need, std::size_t max_blocks);
  bool contains(std::uint64_t group, EngineHandle handle) const;
  // Each copy needs its own removal.
  void add(std::uint64_t group, EngineHandle handle, BlockHash hash);
  void remove(std::uint64_t group, EngineHandle handle);

  // How many of a prompt's leading `blocks` lie before the last checkpoint among them.
  std::size_t usable(std::span<const BlockHash> blocks) const;

 private:
  struct Held {
    BlockHash hash = 0;
    std::uint32_t copies = 0;
  };

  struct Group {
    // `end` if a hit can end there. Otherwise a lower number, above which none can.
    std::size_t bound(std::span<const BlockHash> blocks, std::size_t end) const;

    GroupChanged::Need need;
    boost::unordered_flat_map<EngineHandle, Held> by_handle;
    // An engine may tell apart blocks that are equal to us.
    boost::unordered_flat_map<BlockHash, std::uint32_t> handles_of;
  };

  std::map<std::uint64_t, Group> groups_;
};

}  // namespace baton::routing::trie
