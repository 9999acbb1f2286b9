#include "baton/reply/sinks.h"

namespace baton::reply {

Result<dispatch::Sink::Flow> TokenSink::take(dispatch::Progress& progress) {
  engines::Output& output = progress.output;
  usage.cached_tokens = progress.cached_tokens.value_or(0);
  if (output.tokens.empty() && !progress.finish) return Flow::wants_more;
  const Result<> has_room =
      sender_.account_for(measure_output(output.tokens, output.logprobs, model_.tokenizer()));
  if (!has_room) return std::unexpected(has_room.error());

  chat::Reply& reply = sender_.reply(index_);
  if (!reader_) reader_.emplace(model_, plan_, text_, sampling_, reply);
  reader_->push(output.tokens, output.logprobs);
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
