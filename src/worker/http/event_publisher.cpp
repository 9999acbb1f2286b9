#include "event_publisher.h"

#include <nlohmann/json.hpp>

#include "baton/base/big_endian.h"
#include "baton/base/ids.h"

namespace baton::worker {
namespace {

using Node = nlohmann::json;

constexpr std::size_t kMaxKeptBatches = 10000;
constexpr std::size_t kMaxKeptBytes = 64 << 20;
constexpr int kBindAttempts = 100;

// SGLang's hashes are signed.
Node hash_list(const std::vector<std::uint64_t>& hashes) {
  return std::vector<std::int64_t>(hashes.begin(), hashes.end());
}

Node encode(const CacheEvent& event, std::size_t page_tokens) {
  if (const auto* removed = std::get_if<PagesRemoved>(&event)) {
    return Node::array({"BlockRemoved", hash_list(removed->hashes), "GPU"});
  }
  const auto& stored = std::get<PagesStored>(event);
  const Node parent = stored.parent ? Node(static_cast<std::int64_t>(*stored.parent)) : Node();
  Node list = Node::array({"BlockStored", hash_list(stored.hashes), parent, stored.tokens,
                           page_tokens, nullptr, "GPU"});
  if (!stored.salt.empty()) list.push_back(Node::object({{"cache_salt", stored.salt}}));
  return list;
}

}  // namespace

EventPublisher::List EventPublisher::bind_all(const net::Address& base, std::size_t ranks,
                                              std::size_t page_tokens) {
  Result<List> publishers = try_bind_all(base, ranks, page_tokens);
  for (int attempt = 1; !publishers && base.port == 0 && attempt < kBindAttempts; ++attempt) {
    // On a busy host, connections leave no long run free among the ports that the kernel hands out.
    const auto port = static_cast<std::uint16_t>(10'000 + random_u64() % 10'000);
    publishers = try_bind_all({base.host, port}, ranks, page_tokens);
  }
  return value_or_throw(std::move(publishers));
}

Result<EventPublisher::List> EventPublisher::try_bind_all(net::Address base, std::size_t ranks,
                                                          std::size_t page_tokens) {
  return catching([&] {
    const auto bind = [&](net::ZmqSocket& socket, std::size_t offset) {
      if (base.port + offset > UINT16_MAX) throw_invalid("the KV event ports run past 65535");
      return value_or_throw(
          socket.bind({base.host, static_cast<std::uint16_t>(base.port + offset)}));
    };
    List publishers;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      EventPublisher& publisher =
          *publishers.emplace_back(std::make_unique<EventPublisher>(rank, page_tokens));
      publisher.port_ = bind(publisher.live_, rank);
      base.port = publishers.front()->port_;
      bind(publisher.replays_, ranks + rank);
    }
    return publishers;
  });
}

void EventPublisher::publish(const std::vector<CacheEvent>& events) {
  Node list = Node::array();
  for (const CacheEvent& event : events) list.push_back(encode(event, page_tokens_));
  std::string payload;
  Node::to_msgpack(Node::array({unix_seconds(), std::move(list), rank_}), payload);
  live_.send({"", to_big_endian(next_sequence_++), payload});

  kept_bytes_ += payload.size();
  kept_.push_back(std::move(payload));
  while (kept_.size() > kMaxKeptBatches || kept_bytes_ > kMaxKeptBytes) {
    kept_bytes_ -= kept_.front().size();
    kept_.pop_front();
  }
}

net::Task<> EventPublisher::serve_replays() {
  while (!stopped_) {
    if (const auto request = replays_.receive(wakeup_)) {
      replay(*request);
    } else {
      co_await wakeup_.wait();
    }
  }
}

void EventPublisher::stop() {
  stopped_ = true;
  wakeup_.notify();
}

void EventPublisher::replay(const net::ZmqSocket::Message& request) {
  const std::string& client = request.front();
  const auto start = from_big_endian(request.back());
  if (!start) return;
  std::uint64_t sequence = next_sequence_ - kept_.size();
  for (const std::string& payload : kept_) {
    if (sequence >= *start) replays_.send({client, "", to_big_endian(sequence), payload});
    ++sequence;
  }
  replays_.send({client, "", to_big_endian(~std::uint64_t{0}), ""});
}

}  // namespace baton::worker
