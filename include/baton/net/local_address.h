#pragma once

#include "baton/net/address.h"

namespace baton::net {

// What a socket is bound to. Throws a Failure.
Address local_address(int socket);

}  // namespace baton::net
