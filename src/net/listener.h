#pragma once

#include <functional>

#include "baton/net/task.h"
#include "baton/net/wakeup.h"

#include "poller.h"

namespace baton::net {

// A listening TCP socket.
class Listener final : Poller::Watcher {
 public:
  using OnAccept = std::function<void(Descriptor)>;
  // While it says no, connections wait in the backlog.
  using HasRoom = std::function<bool()>;

  // Takes over `inherited`, or else binds `address`. Throws a Failure if it cannot.
  Listener(const Address& address, std::optional<int> inherited);

  const Address& address() const { return address_; }

  // These run on one loop. The task ends after `close`.
  Task<> accept_until_closed(OnAccept on_accept, HasRoom has_room);
  void close();

 private:
  void on_change(Poller::Change /*change*/) override { changed_.notify(); }

  Address address_;
  Descriptor socket_;
  std::optional<Poller::Watch> watch_;
  Wakeup changed_;
};

}  // namespace baton::net
