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
std::uint16_t local_port(const Descriptor& socket);

}  // namespace baton::kv
