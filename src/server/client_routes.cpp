#include "baton/api/model_list.h"
#include "baton/api/tokenize.h"

#include "admission.h"
#include "generate.h"
#include "reply_sender.h"
#include "request_body.h"
#include "routes.h"

namespace baton::server {
namespace {

using net::serve_json;

net::Task<> serve_ready(const Context& context, net::HttpExchange& http) {
  if (context.commons.is_draining)
    return send_error(http, {ErrorKind::unavailable, "the server is shutting down"});
  if (context.ready()) return serve_json(R"({"status":"ready"})", http);
  return send_error(http, {ErrorKind::unavailable, "no model has the workers that it needs"});
}

net::Task<> serve_models(const Context& context, std::int64_t created, net::HttpExchange& http) {
  std::vector<api::ModelCard> cards;
  for (const ServedModel& model : context.models) {
    cards.push_back({model.settings.name});
    const auto roster = model.fleet.roster();
    for (const std::string& adapter : roster->adapters)
      cards.push_back({adapter, model.settings.name});
  }
  return serve_json(api::write_model_list(cards, created), http);
}

using TextHandler = std::string (*)(const JsonFields&, const chat::Model&, std::string_view tenant);

// For the routes that need a model's files and no worker.
net::Task<> serve_in_pool(Context& context, TextHandler handler, api::Protocol protocol,
                          net::HttpExchange& http) {
  const auto caller = context.access.identify(http.request());
  if (!caller) co_return co_await send_error(http, caller.error(), protocol);
  Tenant& tenant = **caller;
  const TenantShare share = context.access.share_of(tenant);
  Admission admission(context.commons.admitted, tenant, share);
  if (const Result<> admitted = admission.take_choices(1); !admitted)
    co_return co_await send_error(http, admitted.error(), protocol);
  const TimePoint deadline = Clock::now() + context.config.timeouts.queue;
  auto reply =
      co_await context.commons.preparation.run(http, share, deadline, [&](std::string_view text) {
        const JsonFields body = parse_body(text);
        return handler(body, find_model_or_the_only(context, body).text, tenant.cache_name());
      });
  if (const Result<> held = http.hold_bytes(reply ? reply->size() : 0); !held)
    reply = std::unexpected(held.error());
  co_await (reply ? serve_json(std::move(*reply), http)
                  : send_error(http, reply.error(), protocol));
}

}  // namespace

std::vector<net::HttpRoute> client_routes(const CurrentContext& current) {
  using api::Protocol;
  const auto generating = [&](Protocol protocol) {
    return in_context(current, serve_generation, protocol);
  };
  const auto in_pool = [&](TextHandler handler, Protocol protocol) {
    return in_context(current, serve_in_pool, handler, protocol);
  };

  return {
      {"POST", "/v1/chat/completions", generating(Protocol::chat)},
      {"POST", "/v1/completions", generating(Protocol::completions)},
      {"POST", "/v1/responses", generating(Protocol::responses)},
      {"POST", "/v1/messages", generating(Protocol::messages)},
      {"POST", "/v1/messages/count_tokens", in_pool(api::count_tokens, Protocol::messages)},
      {"POST", "/tokenize", in_pool(api::tokenize, Protocol::chat)},
      {"POST", "/detokenize", in_pool(api::detokenize, Protocol::chat)},
      {"GET", "/v1/models", in_context(current, serve_models, std::time(nullptr))},
      {"GET", "/health", std::bind_front(serve_json, R"({"status":"alive"})")},
      {"GET", "/ready", in_context(current, serve_ready)},
  };
}

}  // namespace baton::server
