#include "baton/chat/reply_reader.h"

#include "baton/base/working_set.h"

#include "reply/reply_format.h"

namespace baton::chat {

using generation::FinishReason;

ReplyReader::ReplyReader(const Model& model, const ReplyPlan& plan, const TextOptions& options,
                         const generation::Sampling& sampling, Reply& reply)
    : reply_(reply),
      scores_stop_token_(options.scores_stop_token),
      text_(model.tokenizer(), options, sampling, model.reply_format().markup_for(plan).tokens),
      parser_(model.reply_format().make_parser(plan, reply)) {
  if (!options.stop_strings.empty())
    parser_->on_answer = [this](std::string& text) { text_.watch_from(text); };
}

ReplyReader::~ReplyReader() = default;

void ReplyReader::push(std::span<const TokenId> tokens,
                       std::span<generation::TokenLogprobs> logprobs) {
  WorkingSet::note(reply_, *parser_);
  for (std::size_t index = 0; index < tokens.size() && !reply_.finish; ++index) {
    const bool was_reasoning = parser_->is_in_reasoning();
    piece_.clear();
    text_.watch_for_stops(parser_->is_in_answer());
    text_.push(tokens.subspan(index, 1), piece_);
    parser_->feed(piece_);

    reply_.tokens = text_.token_count();
    if (was_reasoning || parser_->is_in_reasoning()) ++reply_.reasoning_tokens;
    if (index < logprobs.size() &&
        (scores_stop_token_ || reply_.logprobs.size() < text_.shown_token_count())) {
      reply_.logprobs.push_back(std::move(logprobs[index]));
    }
    if (text_.stopped() || parser_->has_reached_call_limit()) finish(FinishReason::stop);
  }
}

void ReplyReader::finish(FinishReason reason) {
  if (reply_.finish) return;
  piece_.clear();
  text_.finish(piece_);
  parser_->feed(piece_);
  const bool at_limit = reason == FinishReason::length && !text_.stopped();
  parser_->finish(at_limit || !text_.stop_string().empty());
  reply_.stop_string = text_.stop_string();
  reply_.end(at_limit ? FinishReason::length : FinishReason::stop);
}

AnswerReader::AnswerReader(const Model& model, const ReplyPlan& plan, Reply& reply)
    : reply_(reply), parser_(model.reply_format().make_parser(plan, reply)) {}

AnswerReader::~AnswerReader() = default;

void AnswerReader::push(std::string_view text) {
  if (!parser_->has_reached_call_limit()) parser_->feed(text);
}

void AnswerReader::finish(FinishReason reason, bool cut_short) {
  const bool was_complete = parser_->has_reached_call_limit();
  parser_->finish(cut_short && !was_complete);
  reply_.end(was_complete ? FinishReason::stop : reason);
}

}  // namespace baton::chat
