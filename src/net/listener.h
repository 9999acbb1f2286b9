#pragma once

#include <functional>
#include <memory>

#include "baton/net/address.h"
#include "baton/net/event_loop.h"

namespace baton::net {

// A listening TCP socket.
class Listener {
 public:
  // Takes ownership of each accepted descriptor.
  using OnAccept = std::function<void(int descriptor, bool ipv6)>;
  // While it says no, connections wait in the backlog.
  using HasRoom = std::function<bool()>;

  // Throws a Failure if it cannot bind.
  Listener(EventLoop& loop, const Address& address);
  ~Listener();

  std::uint16_t port() const;

  // These run on the listener's loop. The task ends after `close`.
  Task<> accept_until_closed(OnAccept on_accept, HasRoom has_room);
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::net
