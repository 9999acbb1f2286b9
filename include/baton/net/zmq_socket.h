#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/net/address.h"
#include "baton/net/wakeup.h"

namespace baton::net {

// A ZeroMQ socket that never blocks its event loop. It throws a Failure if it cannot be created.
class ZmqSocket {
 public:
  enum class Type { publisher, subscriber, router, dealer, pair };
  enum class LinkEvent { connected, disconnected };
  using Message = std::vector<std::string>;

  // A subscriber takes every topic.
  explicit ZmqSocket(Type type);
  ZmqSocket(ZmqSocket&&) noexcept;
  ~ZmqSocket();

  // Returns the port, which is a free one if 0 was asked for.
  Result<std::uint16_t> bind(const Address& address);
  // Connects in the background, and again whenever the peer goes away.
  void connect(const Address& address);

  // Drops the message if the peer is too far behind.
  void send(std::initializer_list<std::string_view> frames);

  // The next message if one is here. If not, `wakeup` is notified when one may be; it must outlive
  // the socket.
  std::optional<Message> receive(Wakeup& wakeup);

  // Call `watch_link` before `connect`; `link_event` then works like `receive`.
  void watch_link();
  std::optional<LinkEvent> link_event(Wakeup& wakeup);

 private:
  struct State;

  std::unique_ptr<State> state_;
  std::unique_ptr<ZmqSocket> monitor_;
};

}  // namespace baton::net
