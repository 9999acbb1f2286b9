#include "sampler.h"

#include <array>
#include <cmath>

#include <gtest/gtest.h>

namespace baton::worker {
namespace {

using Shares = std::array<double, 4>;

// How often each token is drawn from the probabilities 0.1, 0.2, 0.3 and 0.4, after a prompt of
// token 3 and then `output`.
Shares shares(generation::Sampling sampling, std::vector<TokenId> output = {}) {
  constexpr int kDraws = 4000;
  output.insert(output.begin(), 3);
  Shares result{};
  for (int seed = 0; seed < kDraws; ++seed) {
    std::vector<Candidate> candidates;
    for (const TokenId token : {0, 1, 2, 3})
      candidates.push_back({token, std::log(static_cast<float>(token + 1))});
    sampling.seed = seed;
    result.at(sample(candidates, sampling, output, 1)) += 1.0 / kDraws;
  }
  return result;
}

void expect_shares(const Shares& actual, const Shares& wanted) {
  for (std::size_t token = 0; token < actual.size(); ++token) {
    EXPECT_NEAR(actual[token], wanted[token], wanted[token] == 0 ? 0 : 0.025) << "token " << token;
  }
}

TEST(Sampler, TemperatureReshapesTheDistribution) {
  expect_shares(shares({}), {0.1, 0.2, 0.3, 0.4});
  expect_shares(shares({.temperature = 0.5}), {1 / 30.0, 4 / 30.0, 9 / 30.0, 16 / 30.0});
  expect_shares(shares({.temperature = 0}), {0, 0, 0, 1});
}

TEST(Sampler, EachCutKeepsTheLikeliestTokens) {
  const Shares top_two{0, 0, 3 / 7.0, 4 / 7.0};
  expect_shares(shares({.top_k = 2}), top_two);
  expect_shares(shares({.top_p = 0.6}), top_two);
  expect_shares(shares({.min_p = 0.6}), top_two);
  expect_shares(shares({.top_p = 1e-9, .min_p = 1}), {0, 0, 0, 1});
}

TEST(Sampler, PenaltiesCountTheOutputAndRepetitionThePromptToo) {
  const double half = std::log(2);
  expect_shares(shares({.presence_penalty = half}, {1, 1}), {1 / 9.0, 1 / 9.0, 3 / 9.0, 4 / 9.0});
  expect_shares(shares({.frequency_penalty = half}, {3, 3}), {1 / 7.0, 2 / 7.0, 3 / 7.0, 1 / 7.0});
  expect_shares(shares({.repetition_penalty = 2}), {1 / 8.0, 2 / 8.0, 3 / 8.0, 2 / 8.0});
}

TEST(Sampler, BiasAndMinTokensCanForceOrForbidAToken) {
  expect_shares(shares({.logit_bias = {{0, 100}}}), {1, 0, 0, 0});
  const generation::Sampling sampling{.min_tokens = 1, .temperature = 0, .stop_token_ids = {3}};
  expect_shares(shares(sampling), {0, 0, 1, 0});
  expect_shares(shares(sampling, {0}), {0, 0, 0, 1});
}

}  // namespace
}  // namespace baton::worker
