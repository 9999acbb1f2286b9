#pragma once

#include <span>

#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/routing/kv_event.h"

namespace baton::routing {

// The blocks that one rank holds, as its events tell.
class PrefixIndex {
 public:
  void apply(const KvEvent& event);

  // How many leading blocks are held. A block after a missing one is of no use.
  std::size_t match(std::span<const BlockHash> prompt) const;
  bool holds(BlockHash block) const { return handle_counts_.contains(block); }
  std::size_t size() const { return by_handle_.size(); }

 private:
  void update(const BlocksStored& stored);
  void update(const BlocksRemoved& removed);
  void update(const CacheCleared& cleared);

  boost::unordered_flat_map<EngineHandle, BlockHash> by_handle_;
  // An engine may tell apart blocks that are equal to us, so one hash can have several handles.
  boost::unordered_flat_map<BlockHash, std::uint32_t> handle_counts_;
};

}  // namespace baton::routing
