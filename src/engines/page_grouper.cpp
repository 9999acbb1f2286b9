#include "page_grouper.h"

#include <utility>

#include "baton/engines/events.h"

namespace baton::engines {

using routing::BlocksStored;
using routing::EngineHandle;
using routing::Tier;

PageGrouper::PageGrouper(std::size_t page_size, bool counts_copies)
    : page_size_(page_size),
      pages_per_block_(block_size_for(page_size) / page_size),
      counts_copies_(counts_copies) {}

BlocksStored PageGrouper::store(const StoredPages& pages) {
  if (pages_per_block_ > 1) return group(pages);
  BlocksStored stored{pages.parent, pages.salt, {}, pages.tier, counts_copies_};
  stored.blocks.reserve(pages.handles.size());
  for (std::span<const TokenId> rest = pages.tokens; const EngineHandle handle : pages.handles) {
    const auto block = rest.first(std::min(page_size_, rest.size()));
    stored.blocks.push_back({handle, routing::content_hash(block)});
    rest = rest.subspan(block.size());
  }
  return stored;
}

BlocksStored PageGrouper::group(const StoredPages& pages) {
  BlocksStored stored{.salt = pages.salt, .tier = pages.tier, .counts_copies = counts_copies_};
  auto open = pages.parent ? resume_after(*pages.parent, stored) : std::vector<TokenId>();
  if (!open) return store_by_handle(pages.handles, pages.tier);

  std::optional<EngineHandle> parent = pages.parent;
  for (std::span<const TokenId> rest = pages.tokens; const EngineHandle handle : pages.handles) {
    if (rest.size() < page_size_) break;
    const auto tokens = rest.first(page_size_);
    rest = rest.subspan(page_size_);
    const auto place = static_cast<std::uint8_t>(open->size() / page_size_);
    Page page{parent, stored.salt, place, {tokens.begin(), tokens.end()}};
    add_copy(pages_.try_emplace(handle, std::move(page)).first->second, pages.tier);
    parent = handle;

    open->insert(open->end(), tokens.begin(), tokens.end());
    if (place + 1U < pages_per_block_) continue;
    stored.blocks.push_back({handle, routing::content_hash(*open)});
    open->clear();
  }
  return stored;
}

BlocksStored PageGrouper::store_by_handle(std::vector<EngineHandle> handles, Tier tier) {
  BlocksStored stored{.tier = tier, .counts_copies = counts_copies_};
  if (pages_per_block_ == 1) {
    stored.by_handle = std::move(handles);
    return stored;
  }
  std::size_t unknown = 0;
  for (const EngineHandle handle : handles) {
    const auto found = pages_.find(handle);
    if (found == pages_.end()) {
      // One for each block's worth is passed on, for the index to count as an orphan.
      if (++unknown % pages_per_block_ == 0) stored.by_handle.push_back(handle);
      continue;
    }
    add_copy(found->second, tier);
    if (found->second.place + 1U == pages_per_block_) stored.by_handle.push_back(handle);
  }
  return stored;
}

void PageGrouper::add_copy(Page& page, Tier tier) const {
  std::uint32_t& copies = page.copies[std::to_underlying(tier)];
  copies = counts_copies_ ? copies + 1 : 1;
}

std::optional<std::vector<TokenId>> PageGrouper::resume_after(EngineHandle page,
                                                              BlocksStored& stored) const {
  std::vector<TokenId> tokens;
  stored.parent = page;
  for (std::size_t steps = 0; stored.parent; ++steps) {
    const auto found = pages_.find(*stored.parent);
    if (found == pages_.end() || steps == pages_per_block_) return std::nullopt;
    const Page& earlier = found->second;
    if (earlier.place + 1U == pages_per_block_) break;
    tokens.insert(tokens.begin(), earlier.tokens.begin(), earlier.tokens.end());
    stored.parent = earlier.parent;
    stored.salt = earlier.salt;
  }
  return tokens;
}

// The index ignores the handles that name no block.
routing::BlocksRemoved PageGrouper::remove(std::vector<EngineHandle> handles, Tier tier) {
  if (pages_per_block_ == 1) return {std::move(handles), tier};
  for (const EngineHandle handle : handles) {
    const auto found = pages_.find(handle);
    if (found == pages_.end()) continue;
    auto& copies = found->second.copies;
    if (copies[std::to_underlying(tier)] > 0) --copies[std::to_underlying(tier)];
    if (copies[0] == 0 && copies[1] == 0) pages_.erase(found);
  }
  return {std::move(handles), tier};
}

}  // namespace baton::engines
