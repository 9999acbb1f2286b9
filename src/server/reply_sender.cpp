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
  if (request_->terms.stream && std::ranges::count(behind_, choice) == 0) behind_.push_back(choice);
  return send_waiting(replies_[choice].finish && --unfinished_ == 0);
}

net::Task<Result<>> ReplySender::send_relayed(std::vector<std::string> relayed, bool last) {
  has_relayed_ = true;
  if (request_->terms.stream) {
    if (last) relayed.emplace_back("[DONE]");
    for (const std::string& event : relayed) waiting_.append("data: ").append(event).append("\n\n");
  } else {
    waiting_ = std::move(relayed.back());
  }
  return send_waiting(last);
}

net::Task<Result<>> ReplySender::keep_alive() {
  if (!request_->terms.stream || is_sending_ || std::exchange(has_written_, false)) co_return {};
  waiting_ += ": waiting\n\n";
  const Result<> sent = co_await send_waiting(false);
  has_written_ = false;
  co_return sent;
}

// Whoever is writing takes the others' progress along. So a slow client gets fewer, larger events,
// and none pile up.
net::Task<Result<>> ReplySender::send_waiting(bool is_last) {
  if (is_last || std::exchange(is_sending_, true)) co_return {};
  Result<> sent;
  for (catch_up(); sent && !waiting_.empty(); catch_up()) {
    sending_.swap(waiting_);
    waiting_.clear();
    has_written_ = true;
    sent = co_await http_.send_events(sending_, false);
  }
  is_sending_ = false;
  co_return blame_client(sent);
}

void ReplySender::catch_up() {
  for (const std::size_t choice : behind_)
    writer_->write_progress(choice, replies_[choice], waiting_);
  behind_.clear();
}

net::Task<Result<>> ReplySender::send_end(generation::Usage usage) {
  if (!request_->terms.stream) {
    co_return blame_client(co_await http_.respond(
        200, net::kJsonType,
        has_relayed_ ? std::move(waiting_) : writer_->write_whole(replies_, usage)));
  }
  catch_up();
  if (!has_relayed_) writer_->write_end(replies_, usage, waiting_);
  co_return blame_client(co_await http_.send_events(waiting_, true));
}

net::Task<> ReplySender::send_failure(Error error) {
  if (!http_.response_begun()) co_return co_await send_error(http_, std::move(error), protocol_);
  catch_up();
  writer_->write_failure(error, waiting_);
  co_await http_.send_events(waiting_, true);
}

net::Task<> send_error(net::HttpExchange& http, Error error, api::Protocol protocol) {
  co_await http.respond_error(error, api::write_error(protocol, error));
}

}  // namespace baton::server
