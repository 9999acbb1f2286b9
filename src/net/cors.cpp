#include "cors.h"

namespace baton::net {

void add_cors_headers(HttpExchange& exchange, std::string_view origin) {
  exchange.add_header("Access-Control-Allow-Origin", origin);
  exchange.add_header("Access-Control-Expose-Headers", "x-request-id, request-id, retry-after");
  exchange.add_header("Vary", "Origin");
}

Task<Result<>> answer_preflight(HttpExchange& exchange) {
  exchange.add_header("Access-Control-Allow-Methods", "GET, POST, DELETE");
  // SDKs add headers of their own, and a wildcard would not cover Authorization.
  if (const auto names = exchange.request().header("access-control-request-headers"))
    exchange.add_header("Access-Control-Allow-Headers", *names);
  exchange.add_header("Access-Control-Max-Age", "600");
  return exchange.respond(200, "text/plain", "");
}

}  // namespace baton::net
