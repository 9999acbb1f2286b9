#include "listener.h"

#include <climits>
#include <cstring>

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/net/local_address.h"

namespace baton::net {

Address local_address(int socket) {
  Endpoint own;
  if (getsockname(socket, own.get(), &own.size) < 0) {
    throw Failure({ErrorKind::unavailable,
                   "cannot read a socket's address: " + std::generic_category().message(errno)});
  }
  return own.to_address();
}

Listener::Listener(const Address& address, std::optional<int> inherited)
    : address_(address), socket_(inherited.value_or(-1)) {
  const auto refuse = [&](std::string_view cause) {
    throw Failure({ErrorKind::unavailable,
                   fmt::format("cannot listen on {}: {}", address.to_string(), cause)});
  };
  const auto check = [&](int result) {
    if (result < 0) refuse(std::generic_category().message(errno));
  };
  const auto set_option = [&](int level, int name, int value) {
    check(setsockopt(socket_.get(), level, name, &value, sizeof value));
  };
  if (!inherited) {
    const auto found = find_endpoints(address, AI_PASSIVE);
    if (!found) refuse(found.error().message);
    const Endpoint& endpoint = found->front();
    socket_ = endpoint.open_socket();
    check(socket_.get());
    set_option(SOL_SOCKET, SO_REUSEADDR, 1);
    check(bind(socket_.get(), endpoint.get(), endpoint.size));
  }
  check(listen(socket_.get(), INT_MAX));  // The kernel cuts it to net.core.somaxconn.
  check(fcntl(socket_.get(), F_SETFL, O_NONBLOCK));
  // A connection takes none of our descriptors until it speaks, or for this many seconds.
  set_option(IPPROTO_TCP, TCP_DEFER_ACCEPT, 3);

  const Address own = local_address(socket_.get());
  address_.port = own.port;
  if (inherited) address_.host = own.host;
}

Task<> Listener::accept_until_closed(OnAccept on_accept, HasRoom has_room) {
  Wakeup pause;
  TimePoint last_warning;
  const auto back_off = [&](std::string_view cause) {
    if (Clock::now() - last_warning > std::chrono::seconds(10)) {
      last_warning = Clock::now();
      const WaitForMemory wait;
      log::warning("cannot accept connections: {}", cause);
    }
    return pause.wait_for(std::chrono::milliseconds(20));
  };
  if (const WaitForMemory wait; socket_.is_open())
    watch_.emplace(socket_.get(), static_cast<Watcher&>(*this));
  while (socket_.is_open()) {
    if (!has_room()) {
      co_await back_off(
          "as many are open as limits.connections or the limit on descriptors allows");
      continue;
    }
    Descriptor accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted.is_open()) {
      on_accept(std::move(accepted));
    } else if (errno == EAGAIN) {
      co_await changed_.wait();
    } else if (errno != ECONNABORTED && errno != EINTR) {
      co_await back_off(std::strerror(errno));
    }
  }
}

void Listener::close() {
  watch_.reset();
  socket_ = Descriptor();
  changed_.notify();
}

}  // namespace baton::net
