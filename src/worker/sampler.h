#pragma once

#include "baton/generation/sampling.h"

#include "engine.h"

namespace baton::worker {

// Chooses the token that follows `tokens`, and uses up `candidates`. `sampling` has a seed.
//
// The draw depends only on the seed and the position. So a reply is the same whether one worker
// samples all of it, or prefill the first token and decode the rest.
TokenId sample(std::vector<Candidate>& candidates, const generation::Sampling& sampling,
               std::span<const TokenId> tokens, std::size_t prompt_tokens);

}  // namespace baton::worker
