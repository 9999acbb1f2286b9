#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "baton/base/ids.h"
#include "baton/generation/page_digest.h"
#include "baton/transfer/pool.h"

namespace baton::worker {

using generation::Digest;
using generation::shorten;

struct PagesStored {
  std::optional<std::uint64_t> parent;
  std::vector<std::uint64_t> hashes;
  std::vector<TokenId> tokens;
  std::string salt;
};

struct PagesRemoved {
  std::vector<std::uint64_t> hashes;
};

using CacheEvent = std::variant<PagesStored, PagesRemoved>;

// Every page is exactly one of these.
struct PageCounts {
  std::size_t free = 0;
  std::size_t cached = 0;  // and used by no request, so that it can be evicted
  std::size_t used = 0;
};

// Keeps track of one rank's pages. A full page stays cached after use, under a hash of the salt
// and all tokens up to its end, until it is the least recently used. The hash is SGLang's SHA-256
// chain: a collision would show one client another's cache.
class PagePool {
 public:
  PagePool(std::size_t page_count, std::size_t page_tokens);

  PageCounts counts() const;
  std::vector<CacheEvent> take_events() { return std::exchange(events_, {}); }

 private:
  friend class PageTable;

  struct Page {
    std::size_t users = 0;
    std::optional<Digest> cached_as;
    std::optional<Digest> parent;  // if it is cached, and not a prompt's first
    std::list<kv::PageId>::iterator place_in_lru;
  };

  struct DigestHash {
    std::size_t operator()(const Digest& digest) const { return shorten(digest); }
  };

  kv::PageId allocate();
  std::optional<kv::PageId> use_cached(const Digest& digest);
  void release(kv::PageId id);
  void evict_one();

  std::size_t page_tokens_;
  std::vector<Page> pages_;
  std::vector<kv::PageId> free_;
  std::list<kv::PageId> lru_;  // the cached pages that are not in use, oldest first
  std::unordered_map<Digest, kv::PageId, DigestHash> cache_;
  std::vector<CacheEvent> events_;
  std::size_t used_ = 0;
};

// One request's pages, which go back to the pool with it.
class PageTable {
 public:
  PageTable(PagePool& pool, std::string salt);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  // Begins the table with the cached pages that begin `tokens`. Returns how many tokens they hold.
  std::size_t reuse_prefix(std::span<const TokenId> tokens);
  // Begins it with the `count` cached pages that end with `last`. Returns whether all were there.
  bool reuse_chain(const Digest& last, std::size_t count);
  // The caller has made sure, through a PageBudget, that the pages can be had.
  void grow_to(std::size_t page_count);
  // Offers the full pages of `tokens` to the cache. Their content must be final.
  void publish(std::span<const TokenId> tokens);

  std::span<const kv::PageId> pages() const { return pages_; }

 private:
  Digest next_digest(std::span<const TokenId> tokens) const;

  PagePool& pool_;
  std::string salt_;
  std::vector<kv::PageId> pages_;
  std::size_t hashed_pages_ = 0;
  std::optional<Digest> last_digest_;
};

}  // namespace baton::worker
