#include "wire/socket.h"

#include <cerrno>

#include <netinet/tcp.h>
#include <sys/socket.h>

namespace baton::kv {
namespace {

void set_option(const Descriptor& socket, int level, int option, int value) {
  if (setsockopt(socket.get(), level, option, &value, sizeof value) != 0)
    throw_system_error("setsockopt");
}

// Accepted sockets inherit these options from the listener.
Descriptor open_socket(const addrinfo& address) {
  Descriptor opened(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                    "socket");
  set_option(opened, IPPROTO_TCP, TCP_NODELAY, 1);
  // A peer whose host has vanished is noticed in about 25 s, even while it has nothing to send.
  set_option(opened, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(opened, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(opened, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(opened, IPPROTO_TCP, TCP_KEEPCNT, 3);
  // Keepalive does not run while bytes are unacknowledged.
  set_option(opened, IPPROTO_TCP, TCP_USER_TIMEOUT, 25'000);
  return opened;
}

}  // namespace

Addresses resolve(const Peer& peer) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(peer.host.c_str(), std::to_string(peer.port).c_str(), &hints, &found);
  if (error != 0) throw TransferError("cannot resolve " + peer.host + ": " + gai_strerror(error));
  return {found, freeaddrinfo};
}

Descriptor listen_on(const Peer& address) {
  const Addresses found = resolve(address);
  Descriptor listener = open_socket(*found);
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_system_error("cannot listen on " + address.host + ":" + std::to_string(address.port));
  }
  return listener;
}

Descriptor begin_connect(const addrinfo& address) {
  Descriptor opened = open_socket(address);
  if (connect(opened.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    throw_system_error("connect");
  }
  return opened;
}

sockaddr_in6 local_address(const Descriptor& socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw_system_error("getsockname");
  }
  return address;
}

std::uint16_t local_port(const Descriptor& socket) {
  return ntohs(local_address(socket).sin6_port);
}

std::string host_bytes(const sockaddr_in6& address) {
  if (address.sin6_family == AF_INET) {
    return {reinterpret_cast<const char*>(&address) + offsetof(sockaddr_in, sin_addr), 4};
  }
  const std::string bytes(reinterpret_cast<const char*>(&address.sin6_addr), 16);
  return IN6_IS_ADDR_V4MAPPED(&address.sin6_addr) ? bytes.substr(12) : bytes;
}

}  // namespace baton::kv
