#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "baton/tokenizer/tokenizer.h"

namespace baton::tokenizer {

struct Prompt;

// Remembers the ids of long stretches of prompts, so that a conversation's history is not
// tokenized again on every turn. Safe from many threads at once.
class PrefixCache {
 public:
  struct Stats {
    std::size_t held_bytes = 0;    // at most `max_bytes`
    std::size_t reused_bytes = 0;  // of text that did not have to be tokenized, in all
  };

  // The tokenizer must outlive this.
  PrefixCache(const Tokenizer& tokenizer, std::size_t max_bytes);
  ~PrefixCache();

  // Always what Tokenizer::encode gives. Calls with one salt share the segments that they have in
  // common, and calls with different salts share nothing.
  Result<PromptIds> encode(std::string_view text, std::span<const ByteRange> plain,
                           std::string_view salt);

  Stats stats() const;

 private:
  class Store;

  PromptIds encode_or_throw(const Prompt& prompt, std::string_view salt);

  EncoderPool* encoders_;
  std::unique_ptr<Store> store_;
};

}  // namespace baton::tokenizer
