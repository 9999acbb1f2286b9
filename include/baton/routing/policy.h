#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "baton/routing/load.h"
#include "baton/routing/settings.h"

namespace baton::routing {

enum class Phase { prefill, decode };

// A rank that could take the request.
struct Candidate {
  Load load;
  std::size_t uncached_tokens = 0;  // of this prompt, on this rank
  std::uint64_t last_chosen = 0;    // a count of decisions; 0 if never
};

// The index of the cheapest candidate. A tie goes to the one that was chosen longest ago.
std::size_t choose(Policy policy, Phase phase, std::span<const Candidate> candidates);

}  // namespace baton::routing
