#include "systemd_protocol.h"

#include <cstddef>
#include <sstream>

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "baton/base/error.h"
#include "baton/base/text.h"

namespace baton::server::systemd {
namespace {

constexpr int kFirstDescriptor = 3;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The variables are inherited, so they may have been meant for a parent.
bool names_us(const char* pid_variable) {
  return parse_whole<pid_t>(variable(pid_variable)) == getpid();
}

int socket_option(int descriptor, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(descriptor, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

bool is_tcp_listener(int descriptor) {
  const int family = socket_option(descriptor, SO_DOMAIN);
  return (family == AF_INET || family == AF_INET6) &&
         socket_option(descriptor, SO_TYPE) == SOCK_STREAM &&
         socket_option(descriptor, SO_ACCEPTCONN) == 1;
}

}  // namespace

std::vector<PassedSocket> passed_sockets() {
  if (!names_us("LISTEN_PID")) return {};
  const int count = parse_whole<std::uint16_t>(variable("LISTEN_FDS")).value_or(0);
  std::istringstream names{std::string(variable("LISTEN_FDNAMES"))};
  std::vector<PassedSocket> sockets;
  for (int descriptor = kFirstDescriptor; descriptor < kFirstDescriptor + count; ++descriptor) {
    if (fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0)
      throw_invalid("LISTEN_FDS is {}, but the descriptor {} is not open", count, descriptor);
    sockets.push_back({.descriptor = descriptor, .is_tcp_listener = is_tcp_listener(descriptor)});
    std::getline(names, sockets.back().name, ':');
  }
  return sockets;
}

std::uint64_t watchdog_us() {
  if (!variable("WATCHDOG_PID").empty() && !names_us("WATCHDOG_PID")) return 0;
  return parse_whole<std::uint64_t>(variable("WATCHDOG_USEC")).value_or(0);
}

void notify(std::string_view state) {
  const std::string_view path = variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';  // an abstract name

  const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (sender < 0) return;
  sendto(sender, state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
  close(sender);
}

}  // namespace baton::server::systemd
