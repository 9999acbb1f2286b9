#pragma once

#include "baton/api/reply_writer.h"
#include "baton/net/http_exchange.h"
#include "baton/net/sized_pools.h"
#include "baton/net/wakeup.h"
#include "baton/reply/size.h"

namespace baton::reply {

// Sends a request's replies to the client as they grow, or gathers them for one response. Nothing
// is sent before the first token or a long silence, so that an early failure gets a real status.
class Sender {
 public:
  Sender(net::HttpExchange& http, api::Protocol protocol, net::SizedPools& pools)
      : http_(http), pools_(pools), terms_{.protocol = protocol} {}

  // `prompt_bytes` is the memory that the prepared request takes.
  Result<> begin(api::ReplyTerms terms, std::string_view request_id,
                 const tokenizer::Tokenizer& tokenizer, TenantShare tenant,
                 std::size_t prompt_bytes);
  const api::ReplyTerms& terms() const { return terms_; }
  chat::Reply& reply(std::size_t choice) { return replies_[choice]; }

  // An engine has counted the prompt, whose images we could not.
  void set_prompt_tokens(std::size_t tokens);
  // Of a reply that is whole, whether or not it is streamed. It is not for an event loop.
  std::string write_whole(const generation::Usage& usage) {
    return writer_->write_whole(replies_, usage);
  }

  // Counts output that is added to a reply against the limits on memory.
  Result<> account_for(OutputSize output);
  // For output that was accounted for, and has been dropped.
  void take_back(OutputSize output);
  // That choice's reply has grown.
  void add_progress(std::size_t choice);
  // For passthrough: the engine's own events or body, in place of ours.
  void add_relayed(std::vector<std::string> relayed, bool last);
  // Sends what was added to a stream. The choices may call this at the same time.
  net::Task<Result<>> flush();
  // The same if that takes no waiting. If it gives false, `flush` is still to be awaited.
  bool try_to_flush();
  // A comment, if a stream has been silent since the last call. It keeps proxies from hanging up.
  net::Task<Result<>> keep_alive();
  net::Task<Result<>> send_end(generation::Usage usage);
  // As a response, or as the end of a stream that has begun.
  net::Task<> send_failure(Error error);

 private:
  net::Task<> wait_for_client();
  net::Task<Result<>> send_whole(generation::Usage usage);
  bool try_to_queue();
  void catch_up();
  void wake_waiting_choices();

  net::HttpExchange& http_;
  net::SizedPools& pools_;
  api::ReplyTerms terms_;
  TenantShare tenant_;
  std::unique_ptr<api::ReplyWriter> writer_;
  std::vector<chat::Reply> replies_;
  std::size_t unfinished_ = 0;
  bool has_relayed_ = false;
  bool is_sending_ = false;
  bool has_written_ = false;
  std::vector<std::size_t> behind_;  // the choices whose progress has not been written
  std::string waiting_;              // events, or the engine's whole body

  std::size_t prompt_bytes_ = 0;  // that the prepared request takes beyond its body
  std::size_t reply_bytes_ = 0;
  std::size_t counted_bytes_ = 0;              // as bytes in flight: those two and the next
  std::size_t unwritten_bytes_ = 0;            // of the choices that are behind
  std::vector<std::size_t> written_logprobs_;  // by choice
  std::vector<net::Wakeup*> waiting_choices_;
};

net::Task<> send_error(net::HttpExchange& http, Error error,
                       api::Protocol protocol = api::Protocol::chat);

}  // namespace baton::reply
