#include "generate.h"
#include "reply_sender.h"
#include "routes.h"

namespace baton::server {
namespace {

net::Task<> serve_json(std::string body, net::HttpExchange& http) {
  co_await http.respond(200, net::kJsonType, std::move(body));
}

net::Task<> serve_ready(const Context& context, net::HttpExchange& http) {
  if (context.ready()) return serve_json(R"({"status":"ready"})", http);
  return send_error(http, {ErrorKind::unavailable, "no model has the workers that it needs"});
}

}  // namespace

std::vector<net::HttpRoute> client_routes(Context& context) {
  using std::bind_front;
  const std::string models = api::write_model_list(context.model_names(), std::time(nullptr));
  return {
      {"POST", "/v1/chat/completions",
       bind_front(serve_generation, std::ref(context), api::Endpoint::chat)},
      {"POST", "/v1/completions",
       bind_front(serve_generation, std::ref(context), api::Endpoint::completions)},
      {"GET", "/v1/models", bind_front(serve_json, models)},
      {"GET", "/health", bind_front(serve_json, R"({"status":"alive"})")},
      {"GET", "/ready", bind_front(serve_ready, std::cref(context))},
  };
}

}  // namespace baton::server
