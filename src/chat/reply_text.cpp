#include "baton/chat/reply_text.h"

#include <algorithm>

namespace baton::chat {
namespace {

// Where the longest end of `text` that could grow into `stop` begins, or the size of `text`.
std::size_t partial_match(std::string_view text, std::string_view stop) {
  for (std::size_t at = text.find(stop.front()); at != std::string_view::npos;
       at = text.find(stop.front(), at + 1)) {
    if (text.size() - at < stop.size() && stop.starts_with(text.substr(at))) return at;
  }
  return text.size();
}

}  // namespace

ReplyText::ReplyText(const tokenizer::Tokenizer& tokenizer, const TextOptions& options,
                     const generation::Sampling& sampling, std::span<const FramingToken> framing)
    : decoder_(tokenizer, options.skip_special_tokens, options.continues_prompt),
      options_(options),
      sampling_(sampling),
      framing_(framing) {}

void ReplyText::push(std::span<const TokenId> tokens, std::string& out) {
  for (const TokenId token : tokens) {
    if (stopped_) return;
    ++token_count_;
    if (token_count_ > sampling_.min_tokens &&
        std::ranges::count(sampling_.stop_token_ids, token) > 0) {
      finish(out);
      stopped_ = met_stop_token_ = true;
    } else {
      decode(token);
      release_safe_text(out);
    }
  }
}

void ReplyText::finish(std::string& out) {
  if (stopped_) return;
  decoder_.finish(held_);
  release_safe_text(out);
  out += std::exchange(held_, {});
}

void ReplyText::decode(TokenId token) {
  const auto framing = std::ranges::find(framing_, token, &FramingToken::id);
  if (framing == framing_.end()) return decoder_.push(token, held_);
  decoder_.finish(held_);
  held_ += framing->text;
}

// Stop strings are valid UTF-8, so a cut at the start of one never splits a character.
void ReplyText::release_safe_text(std::string& out) {
  std::size_t stop_at = std::string::npos;
  std::size_t safe = held_.size();
  for (const std::string& stop : options_.stop_strings) {
    if (const std::size_t at = held_.find(stop);
        at < stop_at && token_count_ > sampling_.min_tokens) {
      stop_at = at;
      stop_string_ = stop;
    }
    safe = std::min(safe, partial_match(held_, stop));
  }
  stopped_ = stop_at != std::string::npos;
  out.append(held_, 0, stopped_ ? stop_at : safe);
  held_.erase(0, stopped_ ? held_.size() : safe);
}

}  // namespace baton::chat
