#pragma once

#include <span>
#include <string>

#include "baton/api/reply_writer.h"
#include "baton/generation/outcome.h"

namespace baton::api {

// Writes the value of a choice's `logprobs`, for one reply or for each of its events in turn.
class LogprobWriter {
 public:
  LogprobWriter(Protocol protocol, const tokenizer::Tokenizer& tokenizer)
      : protocol_(protocol), tokenizer_(tokenizer) {}

  std::string write(std::span<const generation::TokenLogprobs> positions);

 private:
  std::string write_chat(std::span<const generation::TokenLogprobs> positions) const;
  std::string write_completion(std::span<const generation::TokenLogprobs> positions);

  Protocol protocol_;
  const tokenizer::Tokenizer& tokenizer_;
  std::size_t characters_ = 0;  // in the tokens so far
};

}  // namespace baton::api
