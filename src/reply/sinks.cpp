#include "baton/reply/sinks.h"

#include <cmath>

#include "baton/base/working_set.h"

namespace baton::reply {
namespace {

// `known` has the token's own entry, and those of the likeliest tokens in its place.
generation::TokenLogprobs score(TokenId token, std::span<const generation::Logprob> known,
                                std::size_t alternatives) {
  using generation::Logprob;
  const auto own = std::ranges::find(known, token, &Logprob::token);
  generation::TokenLogprobs scored{own != known.end() ? *own : Logprob{token},
                                   {known.begin(), known.end()}};
  std::ranges::sort(scored.likeliest, std::greater(), &Logprob::value);
  scored.likeliest.resize(std::min(known.size(), alternatives));
  return scored;
}

}  // namespace

void ChoiceSink::restart() {
  sender_.reply(index_) = {};
  sender_.take_back(std::exchange(counted_, {}));
}

Result<> ChoiceSink::account_for(OutputSize output) {
  counted_.kept_bytes += output.kept_bytes;
  counted_.logprob_bytes += output.logprob_bytes;
  return sender_.account_for(output);
}

Result<> TokenSink::begin_with_echo(const engines::PromptReport* report) {
  auto echo = std::make_shared<chat::EchoedPrompt>(echo_->text);
  if (report != nullptr) {
    echo->logprobs.push_back({{echo_->ids[0], NAN}});
    for (std::size_t at = 1; at < echo_->ids.size(); ++at)
      echo->logprobs.push_back(score(echo_->ids[at], report->logprobs[at], *sampling_.logprobs));
  }
  const OutputSize size = measure_output(echo_->ids, echo->logprobs, model_.tokenizer());
  sender_.reply(index_).echo = std::move(echo);
  return account_for(size);
}

Result<dispatch::Sink::Flow> TokenSink::take(dispatch::Progress& progress) {
  WorkingSet::note(*this, text_);
  engines::Output& output = progress.output;
  usage.cached_tokens = progress.cached_tokens.value_or(0);
  if (progress.prompt_tokens)
    sender_.set_prompt_tokens(usage.prompt_tokens = *progress.prompt_tokens);
  if (output.tokens.empty() && !progress.finish) return Flow::wants_more;
  if (echo_ != nullptr && !reader_) {
    const Result<> has_room = begin_with_echo(progress.prompt.get());
    if (!has_room) return std::unexpected(has_room.error());
  }
  if (text_.is_unwanted) {
    output = {};
    if (progress.finish) progress.finish = generation::FinishReason::length;
  }
  const Result<> has_room =
      account_for(measure_output(output.ids(), output.logprobs, model_.tokenizer()));
  if (!has_room) return std::unexpected(has_room.error());

  chat::Reply& reply = sender_.reply(index_);
  if (!reader_) reader_.emplace(model_, plan_, text_, sampling_, reply);
  reader_->push(output.ids(), output.logprobs);
  usage.completion_tokens = reply.tokens;
  usage.reasoning_tokens = reply.reasoning_tokens;
  if (progress.finish) reader_->finish(*progress.finish);
  finish = reply.finish;
  has_shown_output_ = sender_.terms().stream;
  sender_.add_progress(index_);
  return reply.finish ? Flow::done : Flow::wants_more;
}

void TokenSink::restart() {
  reader_.reset();
  ChoiceSink::restart();
}

Result<dispatch::Sink::Flow> RelaySink::take(dispatch::Progress& progress) {
  std::vector<std::string>& relayed = progress.output.relayed;
  // A client that leaves before the engine's own count must still be charged.
  usage.completion_tokens += relayed.size();
  usage.cached_tokens = progress.cached_tokens.value_or(0);
  usage = progress.usage.value_or(usage);
  if (progress.usage && (progress.finish || progress.error)) on_counted_(usage.prompt_tokens);
  if (!progress.finish && (!sender_.terms().stream || relayed.empty())) return Flow::wants_more;

  has_shown_output_ = true;
  for (std::string& event : relayed) calls_.rewrite(event);
  if (relays_events_) {
    sender_.add_relayed(std::move(relayed), progress.finish.has_value());
    return Flow::wants_more;
  }
  chat::Reply& reply = sender_.reply(index_);
  chat::Reply& read = own_stops_.empty() ? reply : uncut_;
  for (const std::string& event : relayed) api::read_relayed(event, read);
  if (progress.finish) read.end(*progress.finish);
  if (!own_stops_.empty()) cutter_.follow(uncut_, reply);
  reply.tokens = usage.completion_tokens;
  finish = reply.finish;
  sender_.add_progress(index_);
  return reply.finish && !progress.finish ? Flow::done : Flow::wants_more;
}

}  // namespace baton::reply
