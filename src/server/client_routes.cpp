#include "baton/api/tokenize.h"

#include "generate.h"
#include "prepare.h"
#include "reply_sender.h"
#include "routes.h"

namespace baton::server {
namespace {

using net::serve_json;

net::Task<> serve_ready(const Context& context, net::HttpExchange& http) {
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

using TextHandler = std::string (*)(const JsonFields&, const chat::Model&);

// For the routes that need a model's files and no worker.
net::Task<> serve_in_pool(Context& context, TextHandler handler, net::HttpExchange& http) {
  auto reply = co_await context.preparation.run([&] {
    return catching([&] {
      const JsonFields body = parse_body(std::exchange(http.request().body, {}));
      // As in vLLM, a server with one model needs no name.
      const bool unnamed = context.models.size() == 1 && !body["model"].is_set();
      return handler(body, (unnamed ? context.models[0]
                                    : find_model(context, body.required_string("model")).model)
                               .text);
    });
  });
  co_await (reply ? serve_json(std::move(*reply), http) : send_error(http, reply.error()));
}

}  // namespace

std::vector<net::HttpRoute> client_routes(Context& context) {
  using std::bind_front;

  return {
      {"POST", "/v1/chat/completions",
       bind_front(serve_generation, std::ref(context), api::Endpoint::chat)},
      {"POST", "/v1/completions",
       bind_front(serve_generation, std::ref(context), api::Endpoint::completions)},
      {"POST", "/tokenize", bind_front(serve_in_pool, std::ref(context), api::tokenize)},
      {"POST", "/detokenize", bind_front(serve_in_pool, std::ref(context), api::detokenize)},
      {"GET", "/v1/models", bind_front(serve_models, std::cref(context), std::time(nullptr))},
      {"GET", "/health", bind_front(serve_json, R"({"status":"alive"})")},
      {"GET", "/ready", bind_front(serve_ready, std::cref(context))},
  };
}

}  // namespace baton::server
