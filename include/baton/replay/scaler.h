#pragma once

#include <vector>

#include "baton/replay/served.h"
#include "baton/routing/survey.h"

namespace baton::replay {

// How many ranks or workers each role has.
using Counts = routing::ByRole<std::size_t>;

// A simulated fleet, as a scaler could see a real one. Each worker has one rank.
struct FleetView {
  struct Rank {
    Role role = Role::both;
    // The prompts that wait for it to start them, in the engine or in the router.
    std::size_t queued_tokens = 0;
    // The memory of the requests that it decodes, or that wait for it to have room.
    std::size_t kv_tokens = 0;
    std::size_t capacity_tokens = 0;
  };

  routing::Survey survey;
  std::vector<Rank> ranks;  // that are up
  Counts ordered;           // those that are up or starting
};

// Sizes a fleet during a replay. It sees only the past.
class Scaler {
 public:
  virtual ~Scaler() = default;

  virtual void note(const Served& /*request*/) {}
  virtual Counts decide(const FleetView& fleet, TimePoint now) = 0;
  // Until the next decision.
  virtual Duration interval() const = 0;
};

}  // namespace baton::replay
