#pragma once

#include "baton/api/logprob_writer.h"
#include "baton/api/openai_reply.h"
#include "baton/net/http_exchange.h"

namespace baton::server {

// Sends a reply's text to the client as it comes, or gathers it for one response. Nothing is sent
// before the first token, so that an early failure gets a real status.
class ReplySender {
 public:
  ReplySender(net::HttpExchange& http, const api::ReplyHeading& heading,
              const api::RequestOptions& options, const tokenizer::Tokenizer& tokenizer);

  // What is new is appended to these.
  std::string& text() { return text_; }
  std::vector<generation::TokenLogprobs>& logprobs() { return logprobs_; }

  net::Task<Result<>> send_text();
  net::Task<Result<>> send_end(generation::FinishReason finish, generation::Usage usage);

 private:
  void write_piece();

  net::HttpExchange& http_;
  api::ReplyHeading heading_;
  std::optional<api::EventWriter> writer_;            // only when streaming
  std::optional<api::LogprobWriter> logprob_writer_;  // only when they were asked for
  std::string text_;
  std::vector<generation::TokenLogprobs> logprobs_;
  std::string events_;
};

// For passthrough. `last` ends the stream.
net::Task<Result<>> send_relayed_events(net::HttpExchange& http, std::vector<std::string> events,
                                        bool last);
net::Task<Result<>> send_relayed_body(net::HttpExchange& http, std::string body);

// As a response, or as the last event of a stream that has begun.
net::Task<> send_error(net::HttpExchange& http, Error error);

}  // namespace baton::server
