#include "baton/request/routes.h"

#include "baton/api/model_list.h"
#include "baton/api/tokenize.h"

#include "admission.h"

namespace baton::request {
namespace {

net::Task<> serve_models(models::Catalog& models, std::int64_t created, net::HttpExchange& http) {
  std::vector<api::ModelCard> cards;
  for (const models::ServedModel& model : models.all()) {
    cards.push_back({model.settings.name});
    const auto roster = model.fleet.roster();
    for (const std::string& adapter : roster->adapters)
      cards.push_back({adapter, model.settings.name});
  }
  return net::serve_json(api::write_model_list(cards, created), http);
}

using TextHandler = std::string (*)(const JsonFields&, const chat::Model&, std::string_view tenant);

// For the routes that need a model's files and no worker.
net::Task<> serve_text(const ClientApi& service, TextHandler handler, api::Protocol protocol,
                       net::HttpExchange& http) {
  const Result<Caller> caller = service.access.identify(http.request());
  if (!caller) co_return co_await reply::send_error(http, caller.error(), protocol);
  Admission admission(service.admitted, *caller);
  Result<> outcome = admission.take_choices(1);
  std::string answer;
  const auto work = [&](std::string_view text) {
    const JsonFields body = parse_body(text);
    answer = handler(body, service.models.find_or_only(body).text, caller->tenant.cache_name());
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
  };
}

}  // namespace baton::request
