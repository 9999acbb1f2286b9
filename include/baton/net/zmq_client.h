#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include <boost/container/static_vector.hpp>

#include "baton/net/address.h"
#include "baton/net/task.h"
#include "baton/net/wakeup.h"

namespace baton::net {

// One connection to a ZeroMQ socket, for use on the loop that made it. KV events repeat every token
// of every prompt. libzmq would read each on a thread of its own, and then wake ours to copy it.
class ZmqClient {
 public:
  static constexpr std::size_t kMaxFrames = 8;

  enum class Type { subscriber, dealer };
  using Message = boost::container::static_vector<std::string_view, kMaxFrames>;

  // A subscriber takes every topic.
  explicit ZmqClient(Type type);
  ~ZmqClient();

  // Call it once. False if there is a `failure`.
  Task<bool> connect(Address address, TimePoint deadline);
  // For a short message. The connection fails if the kernel cannot take it all at once.
  void send(std::initializer_list<std::string_view> frames);
  // The next message if it has come. It is valid until the next call. A heartbeat has no frames.
  std::optional<Message> receive();

  // After `receive` has found nothing, this waits until it may find more.
  Wakeup::Awaiter wait_until(TimePoint deadline);
  // The same, but messages are left to gather until `time`, and cost no wake-up. One that has begun
  // to arrive is still waited for.
  Wakeup::Awaiter pause_until(TimePoint time);

  // Ends any wait.
  void close();
  // Null while it is open. The kind is `upstream` if the peer broke the protocol.
  const Error* failure() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace baton::net
