#include "baton/request/routes.h"

#include "baton/api/model_list.h"
#include "baton/api/tokenize.h"
#include "baton/base/text.h"

#include "admission.h"
#include "count_tokens.h"
#include "stored_turn.h"

namespace baton::request {
namespace {

constexpr std::string_view kModelFolder = "/v1/models/";
constexpr std::array<std::pair<std::string_view, api::Protocol>, 4> kGenerationRoutes{{
    {"/v1/chat/completions", api::Protocol::chat},
    {"/v1/completions", api::Protocol::completions},
    {"/v1/responses", api::Protocol::responses},
    {"/v1/messages", api::Protocol::messages},
}};
// Cohere's newer client uses the second version's path.
constexpr std::array<std::pair<std::string_view, generation::Task>, 3> kPoolingRoutes{{
    {"/v1/embeddings", generation::Task::embed},
    {"/v1/rerank", generation::Task::rerank},
    {"/v2/rerank", generation::Task::rerank},
}};

telemetry::Tracker::Kind kind_of(std::string_view method, std::string_view route) {
  using enum telemetry::Tracker::Kind;
  if (route == "/health" || route == "/ready") return probe;
  const auto is_it = [&](const auto& each) { return each.first == route; };
  const bool uses_workers =
      std::ranges::any_of(kGenerationRoutes, is_it) || std::ranges::any_of(kPoolingRoutes, is_it);
  return method == "POST" && uses_workers ? generation : other;
}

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

using TextHandler = std::string (*)(const JsonFields&, const models::ServedModel&, const Caller&);

std::string tokenize(const JsonFields& body, const models::ServedModel& model,
                     const Caller& caller) {
  return api::tokenize(body, model.text, caller.tenant.cache_name(), model.engine_route(),
                       model.context_tokens());
}

std::string detokenize(const JsonFields& body, const models::ServedModel& model,
                       const Caller& /*caller*/) {
  return api::detokenize(body, model.text);
}

// For the routes that need a model's files and no worker.
net::Task<> serve_text(const ClientApi& service, TextHandler handler, api::Protocol protocol,
                       net::HttpExchange& http) {
  const Result<Caller> caller = service.access.identify(http.request());
  if (!caller) co_return co_await reply::send_error(http, caller.error(), protocol);
  Admission admission(service.admitted, *caller);
  Result<> outcome = co_await admission.take(1, std::nullopt);
  std::string answer;
  const auto work = [&](const std::string& text) {
    const JsonFields body = parse_body(text);
    const models::ServedModel& model = service.models.find_or_only(body);
    telemetry::Tracker::of(http).record().model = model.settings.name;
    answer = handler(body, model, *caller);
  };
  if (outcome) outcome = co_await service.bodies.read(http, caller->share, work);
  if (outcome) outcome = http.hold_bytes(answer.size());
  co_await (outcome ? net::serve_json(std::move(answer), http)
                    : reply::send_error(http, outcome.error(), protocol));
}

}  // namespace

std::unique_ptr<net::HttpObserver> ClientApi::observe(net::HttpExchange& http,
                                                      std::string_view route) const {
  const net::HttpMessage& head = http.request();
  auto tracker =
      std::make_unique<telemetry::Tracker>(telemetry, head, route, kind_of(head.method, route));
  telemetry::RequestRecord& record = tracker->record();
  if (const Result<Caller> caller = access.identify(head)) {
    record.is_authorized = true;
    record.tenant = caller->tenant.settings.name;
  }
  if (models.all().size() == 1) tracker->assume_model(models.all().front().settings);
  http.add_header("x-request-id", record.id);
  if (route.starts_with("/v1/messages")) http.add_header("request-id", record.id);
  return tracker;
}

std::vector<net::HttpRoute> client_routes(const ClientApi& service) {
  using api::Protocol;
  static const std::int64_t started = std::time(nullptr);
  const auto text = [&](TextHandler handler, Protocol protocol) {
    return std::bind_front(serve_text, std::cref(service), handler, protocol);
  };
  std::vector<net::HttpRoute> routes{
      {"POST", "/v1/messages/count_tokens", text(count_tokens, Protocol::messages)},
      {"POST", "/tokenize", text(tokenize, Protocol::chat)},
      {"POST", "/detokenize", text(detokenize, Protocol::chat)},
      {"GET", "/v1/models", std::bind_front(serve_models, std::ref(service.models), started)},
      {"GET", std::string(kModelFolder),
       std::bind_front(serve_model, std::ref(service.models), started)},
  };
  for (const auto& [path, protocol] : kGenerationRoutes) {
    routes.push_back({"POST", std::string(path),
                      std::bind_front(&ClientApi::serve_generation, &service, protocol)});
  }
  for (const auto& [path, task] : kPoolingRoutes) {
    routes.push_back(
        {"POST", std::string(path), std::bind_front(&ClientApi::serve_pooling, &service, task)});
  }
  // OpenAI has other routes in that folder, which are to get a 404 and not a 405.
  for (const char* method : {"POST", "DELETE", "GET"}) {
    routes.push_back({method, std::string(kResponseFolder),
                      std::bind_front(serve_stored_response, std::cref(service))});
  }
  return routes;
}

}  // namespace baton::request
