#include "baton/routing/policy.h"

#include <algorithm>
#include <utility>

namespace baton::routing {
namespace {

// Recomputing a token delays this request, delays those behind it, and evicts someone's cache. So
// it costs more than waiting for one.
constexpr std::size_t kRecomputeWeight = 4;
// What a request costs a rank apart from its prompt, in tokens.
constexpr std::size_t kRequestTokens = 32;

std::size_t cost(Policy policy, Phase phase, const Candidate& candidate) {
  const Load& load = candidate.load;
  if (policy == Policy::round_robin) return 0;
  if (policy == Policy::least_load) return load.requests;

  const std::size_t overhead = kRequestTokens * load.requests;
  if (phase == Phase::decode) return overhead + load.decode_tokens + candidate.uncached_tokens;
  return overhead + load.prefill_tokens + kRecomputeWeight * candidate.uncached_tokens;
}

}  // namespace

std::size_t choose(Policy policy, Phase phase, std::span<const Candidate> candidates) {
  const auto best = std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
    return std::pair(cost(policy, phase, candidate), candidate.last_chosen);
  });
  return best - candidates.begin();
}

}  // namespace baton::routing
