#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

namespace baton::generation {

enum class FinishReason { stop, length };

constexpr std::string_view to_string(FinishReason reason) {
  return reason == FinishReason::stop ? "stop" : "length";
}

struct Logprob {
  // What OpenAI's protocol writes for minus infinity, which JSON cannot hold.
  static constexpr double kImpossible = -9999;

  TokenId token = 0;
  double value = kImpossible;
};

// For one position of the output.
struct TokenLogprobs {
  Logprob chosen;
  std::vector<Logprob> likeliest;  // best first
};

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;  // of the prompt, those that prefill did not have to compute
  std::size_t completion_tokens = 0;
  std::size_t reasoning_tokens = 0;  // of those
};

}  // namespace baton::generation
