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

  // Takes over `inherited`, or else binds `address`. Throws a Failure if it cannot.
  Listener(EventLoop& loop, const Address& address, std::optional<int> inherited);
  ~Listener();

  const Address& address() const { return address_; }

  // These run on the listener's loop. The task ends after `close`.
  Task<> accept_until_closed(OnAccept on_accept, HasRoom has_room);
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
  Address address_;
};

}  // namespace baton::net
