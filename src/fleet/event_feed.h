#pragma once

#include <functional>
#include <memory>

#include "baton/net/task.h"
#include "baton/net/zmq_socket.h"
#include "baton/routing/kv_event.h"

namespace baton::fleet {

// Follows one rank's KV events and passes them on decoded, in order and with none missing. Where
// some are lost for good, it passes on a CacheCleared, since the index can no longer be trusted.
class EventFeed {
 public:
  struct Options {
    std::string name;  // for the log
    net::Address events;
    std::optional<net::Address> replay;
    std::size_t block_size = 1;
    std::function<void(std::vector<routing::KvEvent>)> deliver;
    std::function<void()> on_disconnect;
  };

  // Throws a Failure if it cannot open its socket.
  explicit EventFeed(Options options);

  static net::Task<> run(std::shared_ptr<EventFeed> self);
  // Nothing is delivered after this.
  void stop();

 private:
  // The last two frames of a message, in a live stream and in a replay alike.
  struct Batch {
    std::uint64_t sequence;
    std::string_view payload;

    static std::optional<Batch> from(const net::ZmqSocket::Message& message);
  };

  net::Task<> on_link_event(net::ZmqSocket::LinkEvent event);
  net::Task<> on_live_batch(Batch batch);
  net::Task<> replay_missed();
  void accept(Batch batch);
  void start_over();
  void deliver(std::vector<routing::KvEvent> events) const;

  Options options_;
  net::Wakeup wakeup_;
  net::ZmqSocket subscriber_{net::ZmqSocket::Type::subscriber};
  std::uint64_t next_sequence_ = 0;
  std::optional<std::uint64_t> last_live_sequence_;
  bool warned_of_format_ = false;
  bool stopped_ = false;
};

}  // namespace baton::fleet
