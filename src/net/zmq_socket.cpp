#include "baton/net/zmq_socket.h"

#include <netdb.h>
#include <zmq.hpp>

#include "baton/base/low_memory.h"

#include "poller.h"

namespace baton::net {
namespace {

// Never destroyed: ending a context blocks for as long as any socket is open.
zmq::context_t& context() {
  static auto* const instance = new zmq::context_t(1);
  return *instance;
}

// Turns cppzmq's exceptions into ours. Here and below, an allocation must not throw through libzmq.
template <class Work>
auto checked(std::string_view action, Work work) {
  const WaitForMemory wait;
  try {
    return work();
  } catch (const std::exception& error) {
    throw Failure({ErrorKind::internal, fmt::format("cannot {}: {}", action, error.what())});
  }
}

}  // namespace

struct ZmqSocket::State final : Poller::Watcher {
  explicit State(zmq::socket_type type) : socket(context(), type) {}

  void on_change(Poller::Change change) override {
    if (change.is_readable && wakeup != nullptr) std::exchange(wakeup, nullptr)->notify();
  }

  zmq::socket_t socket;
  Wakeup* wakeup = nullptr;  // set while a wait is pending
  Poller::Watch watch{socket.get(zmq::sockopt::fd), *this};
};

ZmqSocket::ZmqSocket(Type type) {
  checked("open a ZeroMQ socket", [&] {
    state_ = std::make_unique<State>(type == Type::publisher ? zmq::socket_type::pub
                                                             : zmq::socket_type::router);
    zmq::socket_t& socket = state_->socket;
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::sndhwm, 100'000);
    socket.set(zmq::sockopt::maxmsgsize, std::int64_t{256} << 20);
    socket.set(zmq::sockopt::tcp_keepalive, 1);
    socket.set(zmq::sockopt::tcp_keepalive_idle, 30);
  });
}

ZmqSocket::ZmqSocket(ZmqSocket&&) noexcept = default;

ZmqSocket::~ZmqSocket() {
  const WaitForMemory wait;
  state_.reset();
}

Result<std::uint16_t> ZmqSocket::bind(const Address& address) {
  return catching([&] {
    return checked(fmt::format("listen on {}", address.to_string()), [&] {
      // ZeroMQ binds to addresses, and not to names.
      const Address ip = value_or_throw(find_endpoints(address, AI_PASSIVE)).front().to_address();
      state_->socket.set(zmq::sockopt::ipv6, ip.host.contains(':'));
      state_->socket.bind(ip.to_url("tcp"));
      const std::string bound = state_->socket.get(zmq::sockopt::last_endpoint);
      return value_or_throw(Address::parse_url(bound, "tcp")).port;
    });
  });
}

void ZmqSocket::send(std::initializer_list<std::string_view> frames) {
  const WaitForMemory wait;
  std::size_t left = frames.size();
  for (const std::string_view frame : frames) {
    const auto more = --left > 0 ? zmq::send_flags::sndmore : zmq::send_flags::none;
    if (!state_->socket.send(zmq::buffer(frame), more | zmq::send_flags::dontwait)) return;
  }
}

std::optional<ZmqSocket::Message> ZmqSocket::receive(Wakeup& wakeup) {
  const WaitForMemory wait;
  Message message;
  zmq::message_t frame;
  while (state_->socket.recv(frame, zmq::recv_flags::dontwait)) {
    message.push_back(frame.to_string());
    if (!frame.more()) return message;
  }

  // The descriptor signals only after a receive has found nothing, which is the case here.
  state_->wakeup = &wakeup;
  return std::nullopt;
}

}  // namespace baton::net
