#pragma once

#include "baton/net/http_server.h"

#include "context.h"

namespace baton::server {

// For `listen` and for `admin_listen`.
std::vector<net::HttpRoute> client_routes(const CurrentContext& current);
std::vector<net::HttpRoute> admin_routes(const CurrentContext& current,
                                         const net::HttpServer& client_port);

template <class Handler, class... Bound>
net::Task<> run_in_context(std::shared_ptr<Context> context, net::HttpExchange& http,
                           Handler handler, Bound... bound) {
  co_await handler(*context, bound..., http);
}

// A route's handler that calls `handler(context, bound..., http)`, and keeps that context
// meanwhile.
template <class Handler, class... Bound>
auto in_context(const CurrentContext& current, Handler handler, Bound... bound) {
  return [&current, handler, bound...](net::HttpExchange& http) {
    return run_in_context(current.get(), http, handler, bound...);
  };
}

}  // namespace baton::server
