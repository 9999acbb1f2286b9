#pragma once

#include <deque>
#include <memory>

#include "baton/net/task.h"
#include "baton/net/zmq_socket.h"

#include "page_pool.h"

namespace baton::worker {

// Publishes one rank's cache events as SGLang does, and replays recent ones to a subscriber that
// missed them. Used only on the worker's event loop.
class EventPublisher {
 public:
  using List = std::vector<std::unique_ptr<EventPublisher>>;

  // Rank r publishes at `base.port` + r, and replays `ranks` ports above that. With port 0, a free
  // run of ports is found. Throws a Failure.
  static List bind_all(const net::Address& base, std::size_t ranks, std::size_t page_tokens);

  EventPublisher(std::size_t rank, std::size_t page_tokens)
      : rank_(rank), page_tokens_(page_tokens) {}

  std::uint16_t port() const { return port_; }
  void publish(const std::vector<CacheEvent>& events);

  net::Task<> serve_replays();
  void stop();

 private:
  static Result<List> try_bind_all(net::Address base, std::size_t ranks, std::size_t page_tokens);
  void replay(const net::ZmqSocket::Message& request);

  std::size_t rank_;
  std::size_t page_tokens_;
  std::uint16_t port_ = 0;
  net::Wakeup wakeup_;
  net::ZmqSocket live_{net::ZmqSocket::Type::publisher};
  net::ZmqSocket replays_{net::ZmqSocket::Type::router};

  std::deque<std::string> kept_;  // the latest payloads
  std::size_t kept_bytes_ = 0;
  std::uint64_t next_sequence_ = 0;
  bool stopped_ = false;
};

}  // namespace baton::worker
