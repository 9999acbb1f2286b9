#include "listener.h"

#include <boost/asio/ip/tcp.hpp>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/net/wakeup.h"

#include "loop_state.h"

namespace baton::net {

using asio::ip::tcp;
using boost::system::error_code;

struct Listener::State {
  asio::basic_socket_acceptor<tcp, Executor> acceptor;
  tcp::endpoint endpoint;
};

Listener::Listener(EventLoop& loop, const Address& address, std::optional<int> inherited)
    : address_(address) {
  using Acceptor = decltype(State::acceptor);
  const Executor executor = loop.state().io.get_executor();
  try {
    if (inherited) {
      // The family that is named here is used only for sockets that Asio would open itself.
      state_ = std::make_unique<State>(Acceptor(executor, tcp::v6(), *inherited));
    } else {
      asio::ip::basic_resolver<tcp, Executor> resolver(executor);
      const auto found =
          resolver.resolve(address.host, std::to_string(address.port), tcp::resolver::passive);
      state_ = std::make_unique<State>(Acceptor(executor, found.begin()->endpoint()));
    }
    state_->acceptor.listen(INT_MAX);  // The kernel cuts it to net.core.somaxconn.
    state_->acceptor.non_blocking(true);
    // A connection takes none of our descriptors until it speaks, or for this many seconds.
    state_->acceptor.set_option(
        asio::detail::socket_option::integer<IPPROTO_TCP, TCP_DEFER_ACCEPT>(3));
    state_->endpoint = state_->acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    throw Failure(
        {ErrorKind::unavailable,
         fmt::format("cannot listen on {}: {}", address.to_string(), error.code().message())});
  }
  address_.port = state_->endpoint.port();
  if (inherited) address_.host = state_->endpoint.address().to_string();
}

Listener::~Listener() = default;

Task<> Listener::accept_until_closed(OnAccept on_accept, HasRoom has_room) {
  auto& acceptor = state_->acceptor;
  Wakeup wakeup;
  TimePoint last_warning;
  const auto back_off = [&](std::string_view cause) {
    if (Clock::now() - last_warning > std::chrono::seconds(10)) {
      last_warning = Clock::now();
      const WaitForMemory wait;
      log::warning("cannot accept connections: {}", cause);
    }
    return wakeup.wait_for(std::chrono::milliseconds(20));
  };
  while (acceptor.is_open()) {
    if (!has_room()) {
      co_await back_off(
          "as many are open as limits.connections or the limit on descriptors allows");
      continue;
    }
    error_code error;
    // A throw would lose a connection that has been accepted.
    auto socket = [&] {
      const WaitForMemory wait;
      return acceptor.accept(error);
    }();
    if (!error) {
      on_accept(socket.release(), state_->endpoint.address().is_v6());
    } else if (error == asio::error::would_block) {
      {
        const WaitForMemory wait;
        acceptor.async_wait(asio::socket_base::wait_read,
                            [&](const error_code&) { wakeup.notify(); });
      }
      co_await wakeup.wait();
    } else if (error != asio::error::connection_aborted) {
      co_await back_off(error.message());
    }
  }
}

void Listener::close() {
  state_->acceptor.close();
}

}  // namespace baton::net
