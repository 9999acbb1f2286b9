#pragma once

#include "baton/net/http_exchange.h"

// Cross-origin resource sharing: what a browser must be told before a page may call us.
namespace baton::net {

// For any response to a request from an origin that is allowed.
void add_cors_headers(HttpExchange& exchange, std::string_view origin);
// A browser sends it before the request itself, with no key.
Task<Result<>> answer_preflight(HttpExchange& exchange);

}  // namespace baton::net
