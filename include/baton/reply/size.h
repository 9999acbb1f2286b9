#pragma once

#include <span>

#include "baton/generation/outcome.h"
#include "baton/generation/sampling.h"
#include "baton/tokenizer/tokenizer.h"

// How large a reply is, judged before it is written.
namespace baton::reply {

// For a reply that is not streamed.
inline constexpr std::size_t kMaxWholeReplyBytes = 64 << 20;

struct OutputSize {
  std::size_t kept_bytes = 0;     // that we hold until the reply ends
  std::size_t logprob_bytes = 0;  // of JSON
};

OutputSize measure_output(std::span<const TokenId> tokens,
                          std::span<const generation::TokenLogprobs> logprobs,
                          const tokenizer::Tokenizer& tokenizer);

Error whole_reply_is_too_large();

// Throws a Failure if the logprobs of that many tokens of prompts would be over the limit. An
// engine sends a prompt's in one piece, so that holds for a stream too.
void require_room_for_scores(const generation::Sampling& sampling, std::size_t prompt_tokens);

// Throws a Failure if the logprobs that are asked for would be many times the limit. Short of that,
// the reply may well end early.
void require_room_for_logprobs(const generation::Sampling& sampling, std::size_t choices);

}  // namespace baton::reply
