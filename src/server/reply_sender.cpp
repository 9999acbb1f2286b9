#include "reply_sender.h"

namespace baton::server {
namespace {

// Whatever keeps us from writing to the client, it is no worker's fault and not ours.
Result<> blame_client(const Result<>& sent) {
  if (sent) return {};
  return fail(ErrorKind::cancelled, "cannot write to the client: {}", sent.error().message);
}

}  // namespace

void ReplySender::begin(std::shared_ptr<const PreparedRequest> request,
                        std::string_view request_id) {
  request_ = std::move(request);
  writer_ = api::ReplyWriter::make(request_->terms, request_id, request_->model.text.tokenizer());
  replies_.resize(unfinished_ = request_->terms.choices);
}

net::Task<Result<>> ReplySender::send_progress(std::size_t choice) {
  if (!request_->terms.stream) co_return {};
  writer_->write_progress(choice, replies_[choice], waiting_);
  // The last events go in one write with the end. A choice that is writing takes the others' along.
  if (replies_[choice].finish && --unfinished_ == 0) co_return {};
  if (std::exchange(is_sending_, true)) co_return {};
  Result<> sent;
  while (sent && (!waiting_.empty() || !http_.response_begun())) {
    sending_.swap(waiting_);
    waiting_.clear();
    sent = co_await http_.send_events(sending_, false);
  }
  is_sending_ = false;
  co_return blame_client(sent);
}

net::Task<Result<>> ReplySender::send_relayed(std::vector<std::string> relayed, bool last) {
  has_relayed_ = true;
  if (!request_->terms.stream) {
    co_return blame_client(co_await http_.respond(200, net::kJsonType, std::move(relayed.back())));
  }
  if (last) relayed.emplace_back("[DONE]");
  std::string events;
  for (const std::string& event : relayed) events.append("data: ").append(event).append("\n\n");
  co_return blame_client(co_await http_.send_events(events, last));
}

net::Task<Result<>> ReplySender::send_end(generation::Usage usage) {
  if (has_relayed_) co_return {};
  if (!request_->terms.stream) {
    co_return blame_client(
        co_await http_.respond(200, net::kJsonType, writer_->write_whole(replies_, usage)));
  }
  writer_->write_end(replies_, usage, waiting_);
  co_return blame_client(co_await http_.send_events(waiting_, true));
}

net::Task<> ReplySender::send_failure(Error error) {
  if (!http_.response_begun()) co_return co_await send_error(http_, std::move(error), protocol_);
  writer_->write_failure(error, waiting_);
  co_await http_.send_events(waiting_, true);
}

net::Task<> send_error(net::HttpExchange& http, Error error, api::Protocol protocol) {
  if (error.kind == ErrorKind::unavailable) http.add_header("Retry-After", "1");
  co_await http.respond(http_status(error.kind), net::kJsonType, api::write_error(protocol, error));
}

}  // namespace baton::server
