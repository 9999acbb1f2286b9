#include "baton/base/json_writer.h"

#include "routes.h"

namespace baton::server {
namespace {

net::Task<std::vector<ModelStatus>> model_statuses(Context& context) {
  std::vector<ModelStatus> statuses;
  for (ServedModel& model : context.models) {
    auto workers = co_await model.fleet.status();
    statuses.push_back({model.settings.name, model.text.cache_stats(), std::move(workers)});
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
      .field("cache_credit", cache_is_followed);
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
