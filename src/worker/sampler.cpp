#include "sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "mix.h"

namespace baton::worker {
namespace {

using generation::Sampling;

constexpr double kGreedyBelow = 1e-6;
// Tokens this much less likely than the best are dropped, which saves sorting a whole vocabulary.
constexpr double kNegligible = 1e-10;

struct Adjustment {
  bool seen = false;
  double bias = 0;
};

// The repetition penalty counts the prompt too. The other two count only the output.
void adjust_logits(std::vector<Candidate>& candidates, const Sampling& sampling,
                   std::span<const TokenId> tokens, std::size_t prompt_tokens) {
  std::unordered_map<TokenId, Adjustment> adjustments;
  const auto output = tokens.subspan(prompt_tokens);
  if (sampling.frequency_penalty != 0 || sampling.presence_penalty != 0) {
    for (const TokenId token : output) {
      const auto [entry, first_time] = adjustments.try_emplace(token);
      entry->second.bias -=
          sampling.frequency_penalty + (first_time ? sampling.presence_penalty : 0);
    }
  }
  if (sampling.repetition_penalty != 1) {
    for (const TokenId token : tokens) adjustments[token].seen = true;
  }
  for (const auto& [token, bias] : sampling.logit_bias) adjustments[token].bias += bias;
  if (output.size() < sampling.min_tokens) {
    for (const TokenId token : sampling.stop_token_ids) {
      adjustments[token].bias = -std::numeric_limits<double>::infinity();
    }
  }
  if (adjustments.empty()) return;

  for (Candidate& candidate : candidates) {
    const auto found = adjustments.find(candidate.token);
    if (found == adjustments.end()) continue;
    double logit = candidate.logit;
    if (found->second.seen)
      logit *= logit > 0 ? 1 / sampling.repetition_penalty : sampling.repetition_penalty;
    candidate.logit = static_cast<float>(logit + found->second.bias);
  }
}

}  // namespace

TokenId sample(std::vector<Candidate>& candidates, const Sampling& sampling,
               std::span<const TokenId> tokens, std::size_t prompt_tokens) {
  adjust_logits(candidates, sampling, tokens, prompt_tokens);
  const Candidate best = *std::ranges::max_element(candidates, {}, &Candidate::logit);
  if (sampling.temperature < kGreedyBelow || !std::isfinite(best.logit)) return best.token;

  const double lowest = best.logit + sampling.temperature * std::log(kNegligible);
  std::erase_if(candidates, [lowest](const Candidate& c) { return !(c.logit >= lowest); });
  std::ranges::sort(candidates, std::greater(), &Candidate::logit);
  candidates.resize(std::min(candidates.size(), sampling.top_k.value_or(candidates.size())));

  // Weights are relative to the best token's, and summed up from the best down.
  const auto weight = [&](const Candidate& c) {
    return std::exp((c.logit - best.logit) / sampling.temperature);
  };
  std::vector<double> sums;
  sums.reserve(candidates.size());
  for (const Candidate& c : candidates)
    sums.push_back(weight(c) + (sums.empty() ? 0 : sums.back()));

  const std::size_t nucleus =
      std::ranges::lower_bound(sums, sampling.top_p * sums.back()) - sums.begin() + 1;
  const std::size_t likely =
      std::ranges::partition_point(
          candidates, [&](const Candidate& c) { return weight(c) >= sampling.min_p; }) -
      candidates.begin();
  sums.resize(std::min(nucleus, likely));

  const double draw = static_cast<double>(mix(*sampling.seed, tokens.size()) >> 11) * 0x1p-53;
  return candidates[std::ranges::lower_bound(sums, draw * sums.back()) - sums.begin()].token;
}

}  // namespace baton::worker
