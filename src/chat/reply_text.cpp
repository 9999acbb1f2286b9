#include "baton/chat/reply_text.h"

#include <algorithm>

namespace baton::chat {

ReplyText::ReplyText(const tokenizer::Tokenizer& tokenizer, const TextOptions& options,
                     const generation::Sampling& sampling, std::span<const FramingToken> framing)
    : decoder_(tokenizer, options.skip_special_tokens, options.continues_prompt),
      stops_(options.stop_strings.begin(), options.stop_strings.end()),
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
  is_finished_ = true;
}

void ReplyText::watch_for_stops(bool watches) {
  if (std::exchange(watches_, watches) == watches) return;
  for (StopMatcher& matcher : stops_) matcher = StopMatcher(matcher.stop());
}

void ReplyText::watch_from(std::string& text) {
  if (watches_) return;
  watch_for_stops(true);
  const bool was_stopped = stopped_;
  held_ = std::exchange(text, {});
  searched_ = 0;
  release_safe_text(text);
  if (is_finished_) text += std::exchange(held_, {});
  stopped_ = stopped_ || was_stopped;
}

void ReplyText::decode(TokenId token) {
  const auto framing = std::ranges::find(framing_, token, &FramingToken::id);
  if (framing == framing_.end()) return decoder_.push(token, held_);
  decoder_.finish(held_);
  held_ += framing->text;
}

void ReplyText::release_safe_text(std::string& out) {
  const std::string_view stop =
      release_up_to_stop(std::span(stops_).first(watches_ ? stops_.size() : 0), held_, searched_,
                         out, token_count_ > sampling_.min_tokens);
  stopped_ = !stop.empty();
  if (stopped_) stop_string_ = stop;
  searched_ = held_.size();
}

}  // namespace baton::chat
