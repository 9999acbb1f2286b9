#pragma once

#include <span>

#include "baton/routing/kv_event.h"

namespace baton::routing {

// Reads one rank's KV events for the router. Most of an event's time goes into finding its handles,
// which are that rank's alone. So this runs on any one thread, and leaves little for the router's.
//
// The order is `read`, `Router::apply`, `settle`, and no two of them may overlap.
class CacheFollower {
 public:
  virtual ~CacheFollower() = default;

  // Works out what the events change in the index.
  virtual void read(std::span<const KvEvent> events) = 0;
  // Notes where the index has put the new blocks.
  virtual void settle() = 0;
};

}  // namespace baton::routing
