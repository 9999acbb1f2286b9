#pragma once

#include "baton/net/http_server.h"

#include "context.h"

namespace baton::server {

// For `listen` and for `admin_listen`.
std::vector<net::HttpRoute> client_routes(Context& context);
std::vector<net::HttpRoute> admin_routes(Context& context, const net::HttpServer& client_port);

}  // namespace baton::server
