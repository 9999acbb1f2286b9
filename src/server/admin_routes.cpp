#include "baton/base/json_writer.h"

#include "routes.h"

namespace baton::server {
namespace {

net::Task<std::vector<ModelStatus>> model_statuses(Context& context) {
  std::vector<ModelStatus> statuses;
  for (ServedModel& model : context.models) {
    auto workers = co_await model.fleet.status();
    statuses.push_back({model.name, model.text.cache_stats(), std::move(workers)});
  }
  co_return statuses;
}

void write_worker(JsonWriter& json, std::string_view model, const fleet::WorkerStatus& worker) {
  json.begin_object()
      .field("model", model)
      .field("url", worker.config.url())
      .field("role", to_string(worker.config.role))
      .field("up", !worker.down_because)
      .field("down_because", worker.down_because);
  json.key("ranks").begin_array();
  for (const routing::RankStatus& rank : worker.ranks) {
    json.begin_object()
        .field("requests", rank.load.requests)
        .field("prefill_tokens", rank.load.prefill_tokens)
        .field("decode_tokens", rank.load.decode_tokens)
        .field("indexed_blocks", rank.indexed_blocks)
        .field("routed", rank.routed)
        .end_object();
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

net::Task<> serve_metrics(Context& context, net::HttpExchange& http) {
  const std::vector<ModelStatus> statuses = co_await model_statuses(context);
  co_await http.respond(200, "text/plain; version=0.0.4", context.metrics.render(statuses));
}

}  // namespace

std::vector<net::HttpRoute> admin_routes(Context& context) {
  return {
      {"GET", "/metrics", std::bind_front(serve_metrics, std::ref(context))},
      {"GET", "/workers", std::bind_front(serve_workers, std::ref(context))},
  };
}

}  // namespace baton::server
