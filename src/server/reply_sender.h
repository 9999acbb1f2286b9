#pragma once

#include "baton/api/openai_reply.h"
#include "baton/net/http_exchange.h"

namespace baton::server {

// Sends a reply's text to the client as it comes, or gathers it for one response. Nothing is sent
// before the first token, so that an early failure gets a real status.
class ReplySender {
 public:
  ReplySender(net::HttpExchange& http, const api::ReplyHeading& heading,
              const api::RequestOptions& options);

  // New text is appended here.
  std::string& text() { return text_; }

  net::Task<Result<>> send_text();
  net::Task<Result<>> send_end(generation::FinishReason finish, generation::Usage usage);

 private:
  net::HttpExchange& http_;
  api::ReplyHeading heading_;
  std::optional<api::EventWriter> writer_;  // only when streaming
  std::string text_;
  std::string events_;
};

// As a response, or as the last event of a stream that has begun.
net::Task<> send_error(net::HttpExchange& http, Error error);

}  // namespace baton::server
