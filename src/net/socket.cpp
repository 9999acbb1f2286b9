#include "socket.h"

#include <array>
#include <cstring>
#include <memory>

#include <netdb.h>

#include "baton/base/text.h"

namespace baton::net {

Address Endpoint::to_address() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), parse_whole<std::uint16_t>(port.data()).value_or(0)};
}

Descriptor Endpoint::open_socket() const {
  return Descriptor(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Result<std::vector<Endpoint>> find_endpoints(const Address& address, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  if (status != 0) {
    const bool is_unknown = status == EAI_NONAME || status == EAI_NODATA;
    return fail(is_unknown ? ErrorKind::not_found : ErrorKind::unreachable, "{}",
                gai_strerror(status));
  }
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    endpoints.push_back({.size = entry->ai_addrlen});
    std::memcpy(endpoints.back().get(), entry->ai_addr, entry->ai_addrlen);
  }
  return endpoints;
}

}  // namespace baton::net
