#include "baton/routing/lru_cache.h"

#include <algorithm>
#include <list>
#include <ranges>

#include <boost/unordered/unordered_flat_map.hpp>

namespace baton::routing {

struct LruCache::State {
  std::size_t capacity;
  std::list<BlockHash> by_age;  // the next to go is first
  boost::unordered_flat_map<BlockHash, std::list<BlockHash>::iterator> places;
};

LruCache::LruCache(std::size_t capacity_blocks)
    : state_(std::make_unique<State>(capacity_blocks)) {}
LruCache::LruCache(LruCache&&) noexcept = default;
LruCache& LruCache::operator=(LruCache&&) noexcept = default;
LruCache::~LruCache() = default;

// A block never outlives the one before it, so a binary search finds the end.
std::size_t LruCache::match(std::span<const BlockHash> prompt) const {
  const auto is_held = [this](BlockHash block) { return state_->places.contains(block); };
  return std::ranges::partition_point(prompt, is_held) - prompt.begin();
}

std::vector<BlockHash> LruCache::use(std::span<const BlockHash> prompt) {
  auto& [capacity, by_age, places] = *state_;
  for (std::size_t i = std::min(prompt.size(), capacity); i-- > 0;) {
    const auto [place, is_new] = places.try_emplace(prompt[i]);
    if (is_new) {
      place->second = by_age.insert(by_age.end(), prompt[i]);
    } else {
      by_age.splice(by_age.end(), by_age, place->second);
    }
  }
  std::vector<BlockHash> evicted;
  for (; by_age.size() > capacity; by_age.pop_front()) {
    evicted.push_back(by_age.front());
    places.erase(by_age.front());
  }
  return evicted;
}

std::size_t LruCache::size() const {
  return state_->by_age.size();
}

}  // namespace baton::routing
