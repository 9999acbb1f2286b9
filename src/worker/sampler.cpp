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
// Tokens this much less likely than the best are dropped, which saves weighing them.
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
  if (sampling.top_k && *sampling.top_k < candidates.size()) {
    const auto cut = candidates.begin() + static_cast<std::ptrdiff_t>(*sampling.top_k);
    std::ranges::nth_element(candidates, cut, std::greater(), &Candidate::logit);
    candidates.erase(cut, candidates.end());
  }

  // Weights are relative to the best token's, and summed up from the best down.
  const auto weight = [&](const Candidate& c) {
    return std::exp((c.logit - best.logit) / sampling.temperature);
  };
  double total = 0;
  double likely = 0;
  for (const Candidate& c : candidates) {
    const double own = weight(c);
    total += own;
    if (own >= sampling.min_p) likely += own;
  }

  // The few best tokens have nearly all the weight, so a heap gives them and the rest stay
  // unsorted.
  std::ranges::make_heap(candidates, {}, &Candidate::logit);
  std::vector<double> sums;
  const auto rank_reaching = [&](double sum) {
    while (sums.empty() || (sums.back() < sum && sums.size() < candidates.size())) {
      const auto end = candidates.end() - std::ssize(sums);
      std::ranges::pop_heap(candidates.begin(), end, {}, &Candidate::logit);
      sums.push_back(weight(end[-1]) + (sums.empty() ? 0 : sums.back()));
    }
    return std::lower_bound(sums.begin(), sums.end() - 1, sum) - sums.begin();
  };
  const double nucleus =
      sampling.top_p < 1 ? sums.at(rank_reaching(sampling.top_p * total)) : total;

  const double draw = static_cast<double>(mix(*sampling.seed, tokens.size()) >> 11) * 0x1p-53;
  return candidates.rbegin()[rank_reaching(draw * std::min(nucleus, likely))].token;
}

}  // namespace baton::worker
