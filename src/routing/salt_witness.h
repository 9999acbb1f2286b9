#pragma once

#include <unordered_map>

#include "baton/base/clock.h"
#include "baton/routing/kv_event.h"

namespace baton::routing {

// For a worker whose events may leave the salt out. It remembers the salts under which each first
// block was lately sent there. If that was just one, an event about that block must be about it.
class SaltWitness {
 public:
  void note_sent(std::uint64_t first_block, BlockHash salt, bool salt_is_sent, TimePoint now);

  // The salt of the chain that an event begins, or nothing if it could be one of several.
  std::optional<BlockHash> salt_of(std::uint64_t first_block, std::optional<BlockHash> shown);

 private:
  struct Sighting {
    TimePoint sent;
    bool salt_is_sent = false;
  };

  void forget_old(TimePoint now);

  std::unordered_map<std::uint64_t, std::unordered_map<BlockHash, Sighting>> by_first_block_;
  TimePoint last_sweep_;
  bool shows_salts_ = false;  // then only what we tell apart without its knowledge stays hidden
};

}  // namespace baton::routing
