#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "baton/base/ids.h"
#include "baton/base/json_fields.h"
#include "baton/generation/constraint.h"

namespace baton::generation {

struct LogitBias {
  TokenId token;
  double bias;
};

// How tokens are chosen, and when that ends. The defaults leave the model's distribution as it is.
struct Sampling {
  std::optional<std::size_t> max_tokens;  // without it, up to the end of the context
  std::size_t min_tokens = 0;
  double temperature = 1;
  double top_p = 1;
  double min_p = 0;
  std::optional<std::size_t> top_k;
  double frequency_penalty = 0;
  double presence_penalty = 0;
  double repetition_penalty = 1;
  std::optional<std::int64_t> seed;
  bool ignore_eos = false;
  std::vector<TokenId> stop_token_ids;
  std::vector<LogitBias> logit_bias;
  std::optional<Constraint> constraint;
  // If set, each token comes with its logprob and with this many of the likeliest alternatives.
  std::optional<std::size_t> logprobs;
};

// Overrides `sampling` with the fields that OpenAI requests, SGLang requests and a model's
// generation_config.json all name alike. That leaves out the seed, the two token counts, the
// constraint and logprobs.
void read_sampling(const JsonFields& fields, std::size_t vocab_size, Sampling& sampling);

}  // namespace baton::generation
