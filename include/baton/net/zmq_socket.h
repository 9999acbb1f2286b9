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

// A listening ZeroMQ socket that never blocks its event loop. It throws a Failure if it cannot be
// created. ZmqClient is the other end.
class ZmqSocket {
 public:
  enum class Type { publisher, router };
  using Message = std::vector<std::string>;

  explicit ZmqSocket(Type type);
  ZmqSocket(ZmqSocket&&) noexcept;
  ~ZmqSocket();

  // Returns the port, which is a free one if 0 was asked for.
  Result<std::uint16_t> bind(const Address& address);

  // Drops the message if the peer is too far behind.
  void send(std::initializer_list<std::string_view> frames);

  // The next message if one is here. If not, `wakeup` is notified when one may be; it must outlive
  // the socket.
  std::optional<Message> receive(Wakeup& wakeup);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace baton::net
