#include "reply_sender.h"

namespace baton::server {
namespace {

// Whatever keeps us from writing to the client, it is no worker's fault and not ours.
Result<> blame_client(const Result<>& sent) {
  if (sent) return {};
  return fail(ErrorKind::cancelled, "cannot write to the client: {}", sent.error().message);
}

}  // namespace

ReplySender::ReplySender(net::HttpExchange& http, const api::ReplyHeading& heading,
                         const api::RequestOptions& options, const tokenizer::Tokenizer& tokenizer)
    : http_(http), heading_(heading) {
  if (options.stream) writer_.emplace(heading, options.include_usage);
  if (options.sampling.logprobs) logprob_writer_.emplace(heading.endpoint, tokenizer);
}

void ReplySender::write_piece() {
  events_.clear();
  writer_->write_piece(events_,
                       {text_, logprobs_.empty() ? "" : logprob_writer_->write(logprobs_)});
  text_.clear();
  logprobs_.clear();
}

net::Task<Result<>> ReplySender::send_text() {
  if (!writer_) co_return {};
  write_piece();
  co_return blame_client(co_await http_.send_events(events_, false));
}

net::Task<Result<>> ReplySender::send_end(generation::FinishReason finish,
                                          generation::Usage usage) {
  if (!writer_) {
    const std::string logprobs = logprob_writer_ ? logprob_writer_->write(logprobs_) : "";
    co_return blame_client(co_await http_.respond(
        200, net::kJsonType, api::write_reply(heading_, {text_, logprobs}, finish, usage)));
  }
  write_piece();
  writer_->write_end(events_, finish, usage);
  co_return blame_client(co_await http_.send_events(events_, true));
}

net::Task<Result<>> send_relayed_events(net::HttpExchange& http, std::vector<std::string> events,
                                        bool last) {
  if (last) events.emplace_back("[DONE]");
  std::string text;
  for (const std::string& event : events) text.append("data: ").append(event).append("\n\n");
  co_return blame_client(co_await http.send_events(text, last));
}

net::Task<Result<>> send_relayed_body(net::HttpExchange& http, std::string body) {
  co_return blame_client(co_await http.respond(200, net::kJsonType, std::move(body)));
}

net::Task<> send_error(net::HttpExchange& http, Error error) {
  if (http.response_begun()) {
    const std::string event = api::write_error_event(error);
    co_await http.send_events(event, true);
  } else {
    if (error.kind == ErrorKind::unavailable) http.add_header("Retry-After", "1");
    co_await http.respond(http_status(error.kind), net::kJsonType, api::write_error(error));
  }
}

}  // namespace baton::server
