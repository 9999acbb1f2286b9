#include <cmath>

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

#include "explain.h"
#include "prepare.h"
#include "reply_sender.h"
#include "routes.h"

namespace baton::server {
namespace {

net::Task<std::vector<ModelStatus>> model_statuses(Context& context) {
  std::vector<ModelStatus> statuses;
  for (ServedModel& model : context.models) {
    auto workers = co_await model.fleet.status();
    statuses.push_back({model.settings.name, model.text.cache_stats(), model.fleet.event_backlog(),
                        std::move(workers)});
  }
  co_return statuses;
}

void write_facts(JsonWriter& json, const engines::WorkerFacts& facts, bool cache_is_followed) {
  json.field("version", facts.version)
      .field("page_size", facts.layout.page_size)
      .field("kv_type", facts.layout.kv_type)
      .field("context_length", facts.context_tokens)
      .field("deterministic", facts.deterministic)
      .field("prefix_cache", facts.has_prefix_cache)
      .field("kv_events", cache_is_followed);
  json.key("adapters").begin_array();
  for (const engines::LoraAdapter& adapter : facts.adapters) json.value(adapter.name);
  json.end_array();
}

void write_worker(JsonWriter& json, std::string_view model, const fleet::WorkerStatus& worker) {
  json.begin_object()
      .field("model", model)
      .field("url", worker.config.url())
      .field("engine", to_string(worker.config.engine))
      .field("role", to_string(worker.config.role))
      .field("up", !worker.down_because)
      .field("down_because", worker.down_because);
  if (worker.worker) write_facts(json, worker.worker->facts, worker.cache_is_followed);
  json.key("ranks").begin_array();
  for (const routing::RankStatus& rank : worker.ranks) {
    json.begin_object()
        .field("requests", rank.load.requests)
        .field("prefill_tokens", rank.load.prefill_tokens)
        .field("decode_tokens", rank.load.decode_tokens)
        .field("indexed_blocks", rank.indexed_blocks)
        .field("routed", rank.routed)
        .field("waiting", rank.waiting)
        .field("cache_trust", rank.trust);
    if (worker.config.role != Role::decode)
      json.field("prefill_tokens_per_second", std::round(rank.prefill_tokens_per_second));
    json.key("alerts").begin_array();
    for (std::size_t alert = 0; alert < rank.alerts.size(); ++alert) {
      if (rank.alerts.at(alert)) json.value(routing::kAlertNames.at(alert));
    }
    json.end_array().end_object();
  }
  json.end_array().end_object();
}

net::Task<> serve_workers(Context& context, net::HttpExchange& http) {
  const std::vector<ModelStatus> statuses = co_await model_statuses(context);
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("workers").begin_array();
  for (const ModelStatus& status : statuses) {
    for (const fleet::WorkerStatus& worker : status.workers)
      write_worker(json, status.model, worker);
  }
  json.end_array().end_object();
  co_await http.respond(200, net::kJsonType, std::move(body));
}

net::Task<> serve_metrics(Context& context, const net::HttpServer& client_port,
                          net::HttpExchange& http) {
  // First, since at shutdown the port may go while we wait.
  const ServerStatus server{.connections = client_port.connections(),
                            .bytes_in_flight = client_port.bytes_in_flight(),
                            .waiting_for_slot = context.slots.waiting(),
                            .waiting_for_preparation = context.preparation.queued()};
  const std::vector<ModelStatus> statuses = co_await model_statuses(context);
  co_await http.respond(200, "text/plain; version=0.0.4", context.metrics.render(server, statuses));
}

net::Task<> serve_explain(Context& context, net::HttpExchange& http) {
  const auto prepared = co_await context.preparation.run(
      http, Clock::now() + context.config.timeouts.queue,
      [&](std::string_view body) { return prepare_either(context, body); });
  if (!prepared) co_return co_await send_error(http, prepared.error());
  const PreparedRequest& request = **prepared;
  auto route = co_await request.model.fleet.explain(request.prompts[0].routing);
  if (!route) co_return co_await send_error(http, route.error());

  RequestRecord record(http.request());
  record.note_request(request);
  record.note_route(std::move(*route));
  co_await net::serve_json(write_decision(record), http);
}

constexpr std::string_view kRequestsPath = "/requests/";

net::Task<> serve_request(const Context& context, net::HttpExchange& http) {
  const std::string_view id = std::string_view(http.request().path).substr(kRequestsPath.size());
  if (const auto record = context.recent.find(id))
    return net::serve_json(write_request(*record), http);
  return send_error(http,
                    {ErrorKind::not_found, fmt::format("'{}' is not among the last {} requests",
                                                       excerpt(id), RecentRequests::kKept)});
}

}  // namespace

std::vector<net::HttpRoute> admin_routes(Context& context, const net::HttpServer& client_port) {
  return {
      {"GET", "/metrics",
       std::bind_front(serve_metrics, std::ref(context), std::cref(client_port))},
      {"POST", "/explain", std::bind_front(serve_explain, std::ref(context))},
      {"GET", std::string(kRequestsPath), std::bind_front(serve_request, std::cref(context))},
      {"GET", "/workers", std::bind_front(serve_workers, std::ref(context))},
  };
}

}  // namespace baton::server
