#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "baton/tokenizer/tokenizer.h"

namespace baton::tokenizer {

// Remembers the ids of long stretches of prompts, so that a conversation's history is not
// tokenized again on every turn. Safe from many threads at once.
class PrefixCache {
 public:
  struct Stats {
    std::size_t held_bytes = 0;    // at most `max_bytes`
    std::size_t reused_bytes = 0;  // of text that did not have to be tokenized, in all
  };

  // The first chunks of a prompt, by which their ids can be had without their text. It does not
  // keep them from being dropped.
  struct Prefix {
    struct Chunk {
      std::uint64_t hash = 0;
      std::uint64_t serial = 0;
    };

    std::vector<Chunk> chunks;
    std::size_t text_bytes = 0;
  };

  // A prompt that has been encoded up to some place.
  struct Begun {
    Prefix prefix;
    PromptIds ids;
    std::size_t offset = 0;  // where it goes on, in the text at hand
  };

  // The tokenizer must outlive this.
  PrefixCache(const Tokenizer& tokenizer, std::size_t max_bytes);
  ~PrefixCache();

  // Always what Tokenizer::encode gives. Calls with one salt share the segments that they have in
  // common, and calls with different salts share nothing.
  Result<PromptIds> encode(std::string_view text, std::span<const ByteRange> plain,
                           std::string_view salt);

  // Nothing if one of its chunks has been dropped.
  std::optional<PromptIds> recall(const Prefix& prefix);
  // The ids of `begun`, followed by those of `text` from its offset on. Past the prompt's start, at
  // least one character must come before that offset, since a token may look at it. Throws a
  // Failure.
  //
  // It also extends `begun` by the chunks that no text after `settled_bytes` could change.
  PromptIds encode_rest(Begun& begun, std::string_view text, std::span<const ByteRange> plain,
                        std::string_view salt, std::size_t settled_bytes);

  Stats stats() const;

 private:
  class Store;

  EncoderPool* encoders_;
  std::unique_ptr<Store> store_;
};

}  // namespace baton::tokenizer
