#pragma once

#include "baton/api/openai_request.h"
#include "baton/net/http_exchange.h"

#include "context.h"

namespace baton::server {

// A request's whole life, from its body to its line in the log.
net::Task<> serve_generation(Context& context, api::Endpoint endpoint, net::HttpExchange& http);

}  // namespace baton::server
