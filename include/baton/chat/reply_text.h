#pragma once

#include <span>
#include <string>
#include <vector>

#include "baton/chat/stop_matcher.h"
#include "baton/generation/sampling.h"
#include "baton/tokenizer/stream_decoder.h"

namespace baton::chat {

struct TextOptions {
  std::vector<std::string> stop_strings;
  bool skip_special_tokens = true;
  bool continues_prompt = false;   // as a completion does, and a chat reply does not
  bool scores_stop_token = false;  // it gets a logprob, though no text
  bool is_unwanted = false;        // the client has asked for no output at all
};

// A special token that a reply's parser must see, and the text that stands for it.
struct FramingToken {
  TokenId id;
  std::string text;
};

// Turns output ids into the text that the client may see: whole characters, and nothing of a stop
// string or stop token. Only what could still become a stop string is held back.
class ReplyText {
 public:
  // All of these must outlive it.
  ReplyText(const tokenizer::Tokenizer& tokenizer, const TextOptions& options,
            const generation::Sampling& sampling, std::span<const FramingToken> framing = {});

  // Tokens after a stop are ignored.
  void push(std::span<const TokenId> tokens, std::string& out);
  // Releases what was held back, at the end of the output.
  void finish(std::string& out);

  // Text passes unsearched while this is off, as it is during reasoning.
  void watch_for_stops(bool watches);
  // Turns it on again, from `text` on. That has passed already, and is replaced by what may pass.
  void watch_from(std::string& text);

  bool stopped() const { return stopped_; }
  // Empty unless one has stopped it.
  std::string_view stop_string() const { return stop_string_; }
  // Up to and including the token that stopped it.
  std::size_t token_count() const { return token_count_; }
  // Less a stop token, which the client never sees.
  std::size_t shown_token_count() const { return token_count_ - (met_stop_token_ ? 1 : 0); }

 private:
  void decode(TokenId token);
  void release_safe_text(std::string& out);

  tokenizer::StreamDecoder decoder_;
  std::vector<StopMatcher> stops_;
  const generation::Sampling& sampling_;
  std::span<const FramingToken> framing_;
  std::string held_;
  std::size_t searched_ = 0;  // the bytes of `held_` that the matchers have seen
  std::string_view stop_string_;
  std::size_t token_count_ = 0;
  bool watches_ = true;
  bool is_finished_ = false;
  bool stopped_ = false;
  bool met_stop_token_ = false;
};

}  // namespace baton::chat
