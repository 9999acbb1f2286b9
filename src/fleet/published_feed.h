#pragma once

#include <memory>

#include "baton/net/task.h"
#include "baton/net/zmq_client.h"

#include "event_feed.h"

namespace baton::fleet {

// The events that one rank publishes over ZeroMQ. Those that we miss are asked for again.
class PublishedFeed final : public EventFeed {
 public:
  struct Options {
    std::size_t rank = 0;
    net::Address events;
    std::optional<net::Address> replay;
    bool counts_copies = false;
    std::function<void()> on_disconnect;  // called on the feed's loop
  };

  PublishedFeed(std::string name, Setup setup, Options options);

  net::Task<> run() override;

 private:
  // The last two frames of a message, in a live stream and in a replay alike.
  struct Batch {
    std::uint64_t sequence;
    std::string_view payload;

    static std::optional<Batch> from(const net::ZmqClient::Message& message);
  };

  void interrupt() override;
  net::Task<> follow_connection(net::ZmqClient& subscriber);
  net::Task<> on_live_batch(Batch batch);
  net::Task<> replay_missed();
  net::Task<bool> read_replay(net::ZmqClient& dealer);
  void accept(Batch batch);
  void start_over();
  void forget_cache();

  Options options_;
  engines::PublishedEvents decoder_;
  std::optional<net::ZmqClient> subscriber_;
  std::optional<net::ZmqClient> dealer_;  // while it asks for a replay
  std::uint64_t next_sequence_ = 0;
  std::uint64_t undecodable_batches_ = 0;
  std::optional<std::uint64_t> last_live_sequence_;
};

}  // namespace baton::fleet
