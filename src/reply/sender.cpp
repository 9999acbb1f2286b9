#include "baton/reply/sender.h"

#include "baton/base/scope_exit.h"
#include "baton/base/working_set.h"

namespace baton::reply {
namespace {

// Bytes in flight are counted in steps of this size, so that a token takes no lock.
constexpr std::size_t kCountedAtOnce = 16 << 10;
// Past this, the choices of a stream wait for its client.
constexpr std::size_t kMaxUnwrittenBytes = 256 << 10;
// A larger reply is written in the pool.
constexpr std::size_t kMaxBytesWrittenHere = 64 << 10;

// Whatever keeps us from writing to the client, it is no worker's fault and not ours.
Result<> blame_client(const Result<>& sent) {
  if (sent) return {};
  return fail(ErrorKind::cancelled, "cannot write to the client: {}", sent.error().message);
}

}  // namespace

Result<> Sender::begin(api::ReplyTerms terms, std::string_view request_id,
                       const tokenizer::Tokenizer& tokenizer, TenantShare tenant,
                       std::size_t prompt_bytes) {
  terms_ = std::move(terms);
  tenant_ = tenant;
  writer_ = api::ReplyWriter::make(terms_, request_id, tokenizer);
  replies_.resize(unfinished_ = terms_.choices);
  if (terms_.has_logprobs) written_logprobs_.resize(replies_.size());
  prompt_bytes_ = prompt_bytes - std::min(prompt_bytes, http_.body_bytes());
  return account_for({});
}

void Sender::set_prompt_tokens(std::size_t tokens) {
  terms_.prompt_tokens = tokens;
  std::ranges::fill(terms_.running_prompt_tokens, tokens);
}

void Sender::take_back(OutputSize output) {
  reply_bytes_ -= output.kept_bytes + (terms_.stream ? 0 : output.logprob_bytes);
}

Result<> Sender::account_for(OutputSize output) {
  const bool streams = terms_.stream;
  reply_bytes_ += output.kept_bytes + (streams ? 0 : output.logprob_bytes);
  unwritten_bytes_ += streams ? output.kept_bytes + output.logprob_bytes : 0;
  if (!streams && reply_bytes_ > kMaxWholeReplyBytes)
    return std::unexpected(whole_reply_is_too_large());
  const std::size_t bytes = prompt_bytes_ + reply_bytes_ + unwritten_bytes_;
  if (bytes < counted_bytes_ + kCountedAtOnce) return {};
  return http_.hold_bytes(counted_bytes_ = bytes);
}

void Sender::add_progress(std::size_t choice) {
  if (terms_.stream && std::ranges::count(behind_, choice) == 0) behind_.push_back(choice);
  if (replies_[choice].finish) --unfinished_;
}

net::Task<> Sender::wait_for_client() {
  net::Wakeup caught_up;
  waiting_choices_.push_back(&caught_up);
  co_await caught_up.wait();
}

void Sender::wake_waiting_choices() {
  for (net::Wakeup* choice : waiting_choices_) choice->notify();
  waiting_choices_.clear();
}

void Sender::add_relayed(std::vector<std::string> relayed, bool last) {
  has_relayed_ = true;
  if (terms_.stream) {
    if (last) relayed.emplace_back("[DONE]");
    for (const std::string& event : relayed) {
      waiting_.append("data: ").append(event).append("\n\n");
      unwritten_bytes_ += event.size();
    }
  } else {
    waiting_ = std::move(relayed.back());
  }
  if (last) unfinished_ = 0;
}

net::Task<Result<>> Sender::keep_alive() {
  if (!terms_.stream || is_sending_ || std::exchange(has_written_, false)) co_return {};
  waiting_ += ": waiting\n\n";
  const Result<> sent = co_await flush();
  has_written_ = false;
  co_return sent;
}

bool Sender::try_to_flush() {
  // The last events go in one write with the end.
  if (unfinished_ == 0) return true;
  // Whoever is writing takes the others' progress along. So a slow client gets fewer, larger
  // events, and none pile up.
  if (is_sending_) return unwritten_bytes_ <= kMaxUnwrittenBytes;
  return try_to_queue();
}

net::Task<Result<>> Sender::flush() {
  if (try_to_flush()) co_return {};
  if (is_sending_) {
    co_await wait_for_client();
    co_return {};
  }
  is_sending_ = true;
  const ScopeExit done([this] {
    is_sending_ = false;
    wake_waiting_choices();
  });
  Result<> sent;
  do {
    const std::string events = std::exchange(waiting_, {});
    sent = co_await http_.send_events(events, false);
  } while (sent && !try_to_queue());
  co_return blame_client(sent);
}

// Whether nothing is left in `waiting_`.
bool Sender::try_to_queue() {
  catch_up();
  if (waiting_.empty()) return true;
  has_written_ = true;
  WorkingSet::note(*this);
  WorkingSet::note_ends(behind_);
  WorkingSet::note_bytes(waiting_.data(), waiting_.size());
  if (!http_.try_to_queue_events(waiting_)) return false;
  waiting_.clear();
  return true;
}

void Sender::catch_up() {
  for (const std::size_t choice : behind_) {
    chat::Reply& reply = replies_[choice];
    writer_->write_progress(choice, reply, waiting_);
    if (reply.logprobs.empty()) continue;
    for (std::size_t& at = written_logprobs_[choice]; at < reply.logprobs.size(); ++at)
      reply.logprobs[at].likeliest = std::vector<generation::Logprob>();
  }
  behind_.clear();
  unwritten_bytes_ = 0;
  wake_waiting_choices();
}

net::Task<Result<>> Sender::send_whole(generation::Usage usage) {
  const auto write = [&] {
    std::string body = write_whole(usage);
    replies_.clear();
    return body;
  };
  if (!has_relayed_ && reply_bytes_ <= kMaxBytesWrittenHere) {
    waiting_ = write();
  } else if (!has_relayed_) {
    waiting_ = co_await pools_.pool_for(reply_bytes_).run(tenant_, write);
  }
  if (waiting_.size() > kCountedAtOnce) {
    if (Result<> held = http_.hold_bytes(prompt_bytes_ + waiting_.size()); !held) co_return held;
  }
  co_return blame_client(co_await http_.respond(200, net::kJsonType, std::move(waiting_)));
}

net::Task<Result<>> Sender::send_end(generation::Usage usage) {
  if (!terms_.stream) co_return co_await send_whole(usage);
  catch_up();
  if (!has_relayed_) writer_->write_end(replies_, usage, waiting_);
  co_return blame_client(co_await http_.send_events(waiting_, true));
}

net::Task<> Sender::send_failure(Error error) {
  if (!http_.response_begun())
    co_return co_await send_error(http_, std::move(error), terms_.protocol);
  catch_up();
  writer_->write_failure(error, waiting_);
  co_await http_.send_events(waiting_, true);
}

net::Task<> send_error(net::HttpExchange& http, Error error, api::Protocol protocol) {
  co_await http.respond_error(error, api::write_error(protocol, error));
}

}  // namespace baton::reply
