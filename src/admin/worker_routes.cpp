#include "worker_routes.h"

#include <cmath>

#include "baton/base/json_writer.h"
#include "baton/config/workers.h"

namespace baton::admin {
namespace {

std::string_view state_of(const fleet::WorkerStatus& worker) {
  if (worker.standing == fleet::Standing::member) return worker.is_up() ? "up" : "down";
  return worker.has_requests() ? "draining" : "drained";
}

void write_facts(JsonWriter& json, const engines::WorkerFacts& facts, bool cache_is_followed) {
  json.field("version", facts.version)
      .field("page_size", facts.layout.page_size)
      .field("kv_type", facts.layout.kv_type)
      .field("context_length", facts.context_tokens)
      .field("deterministic", facts.deterministic)
      .field("prefix_cache", facts.has_prefix_cache)
      .field("kv_events", cache_is_followed);
  json.key("warnings").begin_array();
  for (const std::string& warning : facts.warnings) json.value(warning);
  json.end_array().field("cache_tokens", facts.capacity_tokens);
  json.key("adapters").begin_array();
  for (const engines::LoraAdapter& adapter : facts.adapters) json.value(adapter.name);
  json.end_array();
}

void write_worker(JsonWriter& json, std::string_view model, const fleet::WorkerStatus& worker) {
  json.begin_object()
      .field("model", model)
      .field("url", worker.config.url())
      .field("engine", worker.config.engine->traits.name)
      .field("role", to_string(worker.config.role))
      .field("origin", fleet::kOriginNames.at(std::to_underlying(worker.config.origin)))
      .field("state", state_of(worker))
      .field("up", worker.is_up())
      .field("down_because", worker.is_up() ? std::nullopt : std::optional(worker.down_because));
  if (const fleet::PodIdentity& pod = worker.config.pod; !pod.uid.empty()) {
    json.field("pod", pod.name).field("revision", pod.revision).field("image", pod.image);
    json.key("cache_flags").begin_object();
    for (const auto& [name, value] : pod.cache_flags) json.field(name, value);
    json.end_object();
  }
  if (worker.worker) write_facts(json, worker.worker->facts, worker.cache_is_followed);
  json.field("cache_loss_tokens", worker.cache_loss_tokens);
  json.key("ranks").begin_array();
  for (const routing::RankStatus& rank : worker.ranks) {
    json.begin_object()
        .field("requests", rank.load.requests)
        .field("prefill_tokens", rank.load.prefill_tokens)
        .field("decode_tokens", rank.load.decode_tokens)
        .field("other_routers_requests", rank.others_load.requests)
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

// JSON is YAML, so a worker is read just as it is from the config file.
Result<> change_worker(models::Catalog& models, const std::filesystem::path& directory,
                       fleet::Standing standing, const std::string& text) {
  const JsonFields fields = request::parse_body(text);
  fleet::Fleet& fleet = models.find_or_only(fields).fleet;
  const Yaml body = Yaml::parse(fields.json().text(), "body");
  if (body.find("kubernetes")) fields.reject("kubernetes", "applies only in the config file");
  if (standing != fleet::Standing::member || (!body.find("engine") && !body.find("role"))) {
    body.allow_keys({"model", "url"});
    const net::Address address = config::read_worker_url(body.require("url"));
    return fleet.set_standing(address, standing);
  }
  fleet::WorkerConfig worker = config::read_worker(body.without("model"), directory);
  if (worker.origin == fleet::Origin::dns)
    fields.reject("follow_dns", "applies only in the config file");
  return fleet.add(std::move(worker));
}

}  // namespace

net::Task<> serve_workers(models::Catalog& models, net::HttpExchange& http) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("workers").begin_array();
  for (models::ServedModel& model : models.all()) {
    const std::vector<fleet::WorkerStatus> workers = co_await model.fleet.status();
    for (const fleet::WorkerStatus& worker : workers)
      write_worker(json, model.settings.name, worker);
  }
  json.end_array().end_object();
  co_await net::serve_json(std::move(body), http);
}

net::Task<> serve_worker_change(models::Catalog& models, const request::BodyReader& bodies,
                                const std::filesystem::path& directory, fleet::Standing standing,
                                net::HttpExchange& http) {
  // It reads files, and waits for the fleet's thread.
  const request::BodyReader reader{bodies.pools, bodies.patience, /*work_may_block=*/true};
  const Result<> changed = co_await reader.read(http, TenantShare(), [&](const std::string& body) {
    value_or_throw(change_worker(models, directory, standing, body));
  });
  co_await (changed ? serve_workers(models, http) : reply::send_error(http, changed.error()));
}

}  // namespace baton::admin
