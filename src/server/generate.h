#pragma once

#include "baton/api/protocol.h"
#include "baton/net/http_exchange.h"

#include "context.h"

namespace baton::server {

// A request's whole life, from its body to its line in the log.
net::Task<> serve_generation(Context& context, api::Protocol protocol, net::HttpExchange& http);

}  // namespace baton::server
