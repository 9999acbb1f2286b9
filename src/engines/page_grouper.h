#pragma once

#include <array>
#include <span>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/routing/kv_event.h"

namespace baton::engines {

// A chain of pages as an engine reports it. Only the last one may be short.
struct StoredPages {
  std::optional<routing::EngineHandle> parent;
  std::optional<routing::BlockHash> salt;
  std::vector<routing::EngineHandle> handles;
  std::span<const TokenId> tokens;
  routing::Tier tier = routing::Tier::gpu;
};

// Turns one rank's changes to pages into changes to blocks of `block_size_for(page_size)`.
// A block of several pages goes by the handle of its last, which engines evict first.
class PageGrouper {
 public:
  explicit PageGrouper(std::size_t page_size, bool counts_copies = false);

  routing::BlocksStored store(const StoredPages& pages);
  // For pages that come without tokens.
  routing::BlocksStored store_by_handle(std::vector<routing::EngineHandle> handles,
                                        routing::Tier tier);
  routing::BlocksRemoved remove(std::vector<routing::EngineHandle> handles, routing::Tier tier);
  // Engines lose removals, so the pages could pile up for ever. No GPU holds this many.
  bool is_overfull() const { return pages_.size() > (1 << 23); }
  void clear() { pages_ = decltype(pages_)(); }

 private:
  // The next event may go on from any page, so each must lead back to the start of its block.
  struct Page {
    std::optional<routing::EngineHandle> parent;
    std::optional<routing::BlockHash> salt;
    std::uint8_t place = 0;  // in its block
    boost::container::small_vector<TokenId, 1> tokens;
    std::array<std::uint32_t, 2> copies{};  // by tier
  };

  void add_copy(Page& page, routing::Tier tier) const;
  routing::BlocksStored group(const StoredPages& pages);
  // Sets the parent and salt of the block that is open after `page`, and returns its tokens so far.
  std::optional<std::vector<TokenId>> resume_after(routing::EngineHandle page,
                                                   routing::BlocksStored& stored) const;

  std::size_t page_size_;
  std::size_t pages_per_block_;
  bool counts_copies_;
  boost::unordered_flat_map<routing::EngineHandle, Page> pages_;
};

}  // namespace baton::engines
