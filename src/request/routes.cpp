#include "baton/request/routes.h"

#include "baton/api/model_list.h"
#include "baton/api/tokenize.h"
#include "baton/base/text.h"

#include "admission.h"

namespace baton::request {
namespace {

constexpr std::string_view kModelFolder = "/v1/models/";

net::Task<> serve_models(models::Catalog& models, std::int64_t created, net::HttpExchange& http) {
  std::vector<api::ModelCard> cards;
  for (const models::ServedModel& model : models.all()) {
    const auto context = model.context_tokens();
    cards.push_back({model.settings.name, std::nullopt, context});
    for (const std::string& alias : model.settings.aliases) {
      if (!alias.contains('*')) cards.push_back({alias, std::nullopt, context});
    }
    const auto roster = model.fleet.roster();
    if (!model.owns_fleet) continue;
    for (const std::string& adapter : roster->adapters)
      cards.push_back({adapter, model.settings.name, context});
  }
  return net::serve_json(api::write_model_list(cards, created), http);
}

net::Task<> serve_model(models::Catalog& models, std::int64_t created, net::HttpExchange& http) {
  const std::string name = net::percent_decoded(http.request().path.substr(kModelFolder.size()));
  if (name.empty()) return serve_models(models, created, http);
  const auto body = catching([&] {
    if (!is_utf8(name)) throw_invalid("a model's name must be UTF-8");
    const auto [model, adapter] = models.look_up(name);
    const auto parent = adapter.empty() ? std::nullopt : std::optional(model.settings.name);
    return api::write_model({name, parent, model.context_tokens()}, created);
  });
  return body ? net::serve_json(*body, http) : reply::send_error(http, body.error());
}

using TextHandler = std::string (*)(const JsonFields&, const chat::Model&, std::string_view tenant,
                                    api::EngineRoute);

// For the routes that need a model's files and no worker.
net::Task<> serve_text(const ClientApi& service, TextHandler handler, api::Protocol protocol,
                       net::HttpExchange& http) {
  const Result<Caller> caller = service.access.identify(http.request());
  if (!caller) co_return co_await reply::send_error(http, caller.error(), protocol);
  Admission admission(service.admitted, *caller);
  Result<> outcome = co_await admission.take(1, std::nullopt);
  std::string answer;
  const auto work = [&](std::string_view text) {
    const JsonFields body = parse_body(text);
    const models::ServedModel& model = service.models.find_or_only(body);
    answer = handler(body, model.text, caller->tenant.cache_name(), model.engine_route());
  };
  if (outcome) outcome = co_await service.bodies.read(http, caller->share, work);
  if (outcome) outcome = http.hold_bytes(answer.size());
  co_await (outcome ? net::serve_json(std::move(answer), http)
                    : reply::send_error(http, outcome.error(), protocol));
}

}  // namespace

std::vector<net::HttpRoute> client_routes(const ClientApi& service) {
  using api::Protocol;
  static const std::int64_t started = std::time(nullptr);
  const auto generating = [&](Protocol protocol) {
    return std::bind_front(&ClientApi::serve_generation, &service, protocol);
  };
  const auto text = [&](TextHandler handler, Protocol protocol) {
    return std::bind_front(serve_text, std::cref(service), handler, protocol);
  };
  return {
      {"POST", "/v1/chat/completions", generating(Protocol::chat)},
      {"POST", "/v1/completions", generating(Protocol::completions)},
      {"POST", "/v1/responses", generating(Protocol::responses)},
      {"POST", "/v1/messages", generating(Protocol::messages)},
      {"POST", "/v1/messages/count_tokens", text(api::count_tokens, Protocol::messages)},
      {"POST", "/tokenize", text(api::tokenize, Protocol::chat)},
      {"POST", "/detokenize", text(api::detokenize, Protocol::chat)},
      {"GET", "/v1/models", std::bind_front(serve_models, std::ref(service.models), started)},
      {"GET", std::string(kModelFolder),
       std::bind_front(serve_model, std::ref(service.models), started)},
  };
}

}  // namespace baton::request
