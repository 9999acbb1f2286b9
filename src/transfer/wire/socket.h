#pragma once

#include <netdb.h>

#include "baton/transfer/transfer.h"

#include "descriptor.h"

namespace baton::kv {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;
Addresses resolve(const Peer& peer);

// Sockets are non-blocking.
Descriptor listen_on(const Peer& address);
Descriptor begin_connect(const addrinfo& address);
// The port is at the same offset for both IP versions, so this type holds either.
sockaddr_in6 local_address(const Descriptor& socket);
std::uint16_t local_port(const Descriptor& socket);
// The 4 or 16 bytes of its IP address.
std::string host_bytes(const sockaddr_in6& address);

}  // namespace baton::kv
