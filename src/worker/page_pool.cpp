#include "page_pool.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>

namespace baton::worker {

using kv::PageId;

PagePool::PagePool(std::size_t page_count, std::size_t page_tokens)
    : page_tokens_(page_tokens), pages_(page_count), free_(page_count) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

PageCounts PagePool::counts() const {
  return {.free = free_.size(), .cached = lru_.size(), .used = used_};
}

PageId PagePool::allocate() {
  if (free_.empty()) evict_one();
  const PageId id = free_.back();
  free_.pop_back();
  pages_[id].users = 1;
  ++used_;
  return id;
}

std::optional<PageId> PagePool::use_cached(const Digest& digest) {
  const auto found = cache_.find(digest);
  if (found == cache_.end()) return std::nullopt;
  Page& page = pages_[found->second];
  if (page.users++ == 0) {
    lru_.erase(page.place_in_lru);
    ++used_;
  }
  return found->second;
}

void PagePool::release(PageId id) {
  Page& page = pages_[id];
  if (--page.users > 0) return;
  --used_;
  if (page.cached_as) {
    page.place_in_lru = lru_.insert(lru_.end(), id);
  } else {
    free_.push_back(id);
  }
}

void PagePool::evict_one() {
  if (lru_.empty()) throw std::logic_error("a page was taken that the budget did not grant");
  const PageId id = lru_.front();
  lru_.pop_front();
  free_.push_back(id);

  const Digest digest = *std::exchange(pages_[id].cached_as, std::nullopt);
  cache_.erase(digest);
  if (events_.empty() || !std::holds_alternative<PagesRemoved>(events_.back())) {
    events_.emplace_back(PagesRemoved{});
  }
  std::get<PagesRemoved>(events_.back()).hashes.push_back(shorten(digest));
}

PageTable::PageTable(PagePool& pool, std::string salt) : pool_(pool), salt_(std::move(salt)) {}

// The last page goes first, so that a prefix outlives what follows it.
PageTable::~PageTable() {
  for (const PageId id : pages_ | std::views::reverse) pool_.release(id);
}

std::size_t PageTable::reuse_prefix(std::span<const TokenId> tokens) {
  for (; hashed_pages_ < tokens.size() / pool_.page_tokens_; ++hashed_pages_) {
    const Digest digest = next_digest(tokens);
    const auto page = pool_.use_cached(digest);
    if (!page) break;
    pages_.push_back(*page);
    last_digest_ = digest;
  }
  return hashed_pages_ * pool_.page_tokens_;
}

bool PageTable::reuse_chain(const Digest& last, std::size_t count) {
  std::optional<Digest> digest = last;
  while (digest && pages_.size() < count) {
    const auto page = pool_.use_cached(*digest);
    if (!page) break;
    pages_.push_back(*page);
    digest = pool_.pages_[*page].parent;
  }
  std::ranges::reverse(pages_);
  return pages_.size() == count && !digest;
}

void PageTable::grow_to(std::size_t page_count) {
  while (pages_.size() < page_count) pages_.push_back(pool_.allocate());
}

void PageTable::publish(std::span<const TokenId> tokens) {
  const std::size_t page_tokens = pool_.page_tokens_;
  PagesStored* event = nullptr;  // consecutive pages share one
  for (; hashed_pages_ < tokens.size() / page_tokens; ++hashed_pages_) {
    // Where another request's copy of the page before was cached, it may have been evicted since.
    // Subscribers could not place a page without its parent.
    if (last_digest_ && !pool_.cache_.contains(*last_digest_)) return;
    const Digest digest = next_digest(tokens);
    const auto parent = std::exchange(last_digest_, digest);
    if (!pool_.cache_.emplace(digest, pages_[hashed_pages_]).second) {
      event = nullptr;
      continue;
    }
    pool_.pages_[pages_[hashed_pages_]].cached_as = digest;
    pool_.pages_[pages_[hashed_pages_]].parent = parent;

    if (event == nullptr) {
      event = &std::get<PagesStored>(pool_.events_.emplace_back(PagesStored{.salt = salt_}));
      if (parent) event->parent = shorten(*parent);
    }
    const auto page = tokens.subspan(hashed_pages_ * page_tokens, page_tokens);
    event->hashes.push_back(shorten(digest));
    event->tokens.insert(event->tokens.end(), page.begin(), page.end());
  }
}

Digest PageTable::next_digest(std::span<const TokenId> tokens) const {
  const auto page = tokens.subspan(hashed_pages_ * pool_.page_tokens_, pool_.page_tokens_);
  return generation::page_digest(page, last_digest_, salt_);
}

}  // namespace baton::worker
