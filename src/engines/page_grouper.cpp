#include "page_grouper.h"

#include "baton/engines/events.h"

namespace baton::engines {

using routing::BlocksStored;
using routing::EngineHandle;

PageGrouper::PageGrouper(std::size_t page_size)
    : page_size_(page_size), pages_per_block_(block_size_for(page_size) / page_size) {}

BlocksStored PageGrouper::store(const StoredPages& pages) {
  if (pages_per_block_ > 1) return group(pages);
  BlocksStored stored{pages.parent, pages.salt};
  stored.blocks.reserve(pages.handles.size());
  for (std::span<const TokenId> rest = pages.tokens; const EngineHandle handle : pages.handles) {
    const auto block = rest.first(std::min(page_size_, rest.size()));
    stored.blocks.push_back({handle, routing::content_hash(block)});
    rest = rest.subspan(block.size());
  }
  return stored;
}

BlocksStored PageGrouper::group(const StoredPages& pages) {
  BlocksStored stored{.salt = pages.salt};
  auto open = pages.parent ? resume_after(*pages.parent, stored) : std::vector<TokenId>();
  if (!open) return {};

  std::optional<EngineHandle> parent = pages.parent;
  for (std::span<const TokenId> rest = pages.tokens; const EngineHandle handle : pages.handles) {
    if (rest.size() < page_size_) break;
    const auto tokens = rest.first(page_size_);
    rest = rest.subspan(page_size_);
    const auto place = static_cast<std::uint8_t>(open->size() / page_size_);
    pages_.try_emplace(handle, Page{parent, stored.salt, place, {tokens.begin(), tokens.end()}});
    parent = handle;

    open->insert(open->end(), tokens.begin(), tokens.end());
    if (place + 1U < pages_per_block_) continue;
    stored.blocks.push_back({handle, routing::content_hash(*open)});
    open->clear();
  }
  return stored;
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
routing::BlocksRemoved PageGrouper::remove(std::vector<EngineHandle> handles) {
  if (pages_per_block_ > 1) {
    for (const EngineHandle handle : handles) pages_.erase(handle);
  }
  return {std::move(handles)};
}

}  // namespace baton::engines
