#pragma once

#include "baton/net/http_exchange.h"

#include "prepare.h"

namespace baton::server {

// Sends a request's replies to the client as they grow, or gathers them for one response. Nothing
// is sent before the first token, so that an early failure gets a real status.
class ReplySender {
 public:
  ReplySender(net::HttpExchange& http, api::Protocol protocol) : http_(http), protocol_(protocol) {}

  void begin(std::shared_ptr<const PreparedRequest> request, std::string_view request_id);
  chat::Reply& reply(std::size_t choice) { return replies_[choice]; }

  // The choices may call this at the same time.
  net::Task<Result<>> send_progress(std::size_t choice);
  // For passthrough: the engine's own events or body, in place of ours.
  net::Task<Result<>> send_relayed(std::vector<std::string> relayed, bool last);
  net::Task<Result<>> send_end(generation::Usage usage);
  // As a response, or as the end of a stream that has begun.
  net::Task<> send_failure(Error error);

 private:
  net::HttpExchange& http_;
  api::Protocol protocol_;
  std::shared_ptr<const PreparedRequest> request_;
  std::unique_ptr<api::ReplyWriter> writer_;
  std::vector<chat::Reply> replies_;
  std::size_t unfinished_ = 0;
  bool has_relayed_ = false;
  bool is_sending_ = false;
  std::string waiting_;  // events
  std::string sending_;
};

net::Task<> send_error(net::HttpExchange& http, Error error,
                       api::Protocol protocol = api::Protocol::chat);

}  // namespace baton::server
