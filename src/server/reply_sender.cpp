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
                         const api::RequestOptions& options)
    : http_(http), heading_(heading) {
  if (options.stream) writer_.emplace(heading, options.include_usage);
}

net::Task<Result<>> ReplySender::send_text() {
  if (!writer_) co_return {};
  events_.clear();
  writer_->write_text(events_, text_);
  text_.clear();
  co_return blame_client(co_await http_.send_events(events_, false));
}

net::Task<Result<>> ReplySender::send_end(generation::FinishReason finish,
                                          generation::Usage usage) {
  if (!writer_) {
    co_return blame_client(co_await http_.respond(
        200, net::kJsonType, api::write_reply(heading_, text_, finish, usage)));
  }
  events_.clear();
  writer_->write_text(events_, text_);
  writer_->write_end(events_, finish, usage);
  co_return blame_client(co_await http_.send_events(events_, true));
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
