#pragma once

#include <span>

#include "baton/routing/cache_follower.h"

namespace baton::routing {

// Takes events through all of the steps into one cache of a BlockIndex.
template <class Index>
void apply_events(Index& index, std::uint32_t cache, std::span<const KvEvent> events) {
  const auto follower = index.follower(cache);
  follower->read(events);
  index.apply(cache);
  follower->settle();
}

template <class Index>
void apply_event(Index& index, std::uint32_t cache, const KvEvent& event) {
  apply_events(index, cache, std::span(&event, 1));
}

}  // namespace baton::routing
