#include "request_log.h"

#include <cmath>

#include "baton/base/json_writer.h"
#include "baton/base/log.h"

namespace baton::telemetry {
namespace {

std::string describe(const RequestRecord& record) {
  std::string line;
  line.reserve(320);
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) line.append(" ").append(key).append("=").append(value);
  };
  const auto add_placement = [&](const routing::Placement& placement) {
    const fleet::WorkerConfig& worker = record.worker_at(placement);
    add(to_string(worker.role), worker.address.to_string());
    if (placement.rank) line.append("/").append(std::to_string(*placement.rank));
  };

  line.append("request ").append(record.id);
  add("tenant", record.tenant);
  add("model", record.model);
  if (record.prepared) add("prompt", std::to_string(record.usage.prompt_tokens));
  add("passthrough", record.passthrough_cause);
  if (const auto& route = record.route) {
    add_placement(route->prefill);
    if (route->decode) add_placement(*route->decode);
    if (route->way == routing::Way::fetch)
      add("source", record.worker_at(route->fetch->source).address.to_string());
    add("way", to_string(route->way));
    add("reason", record.reason_name());
  }
  add("route", record.endpoint);
  add("status", std::to_string(record.status));
  if (record.trace) add("trace", record.trace->to_hex());
  if (record.retries > 0) add("retries", std::to_string(record.retries));
  if (record.first_output) {
    add("cached", std::to_string(record.usage.cached_tokens));
    add("predicted", std::to_string(record.predicted_hit));
    add("output", std::to_string(record.usage.completion_tokens));
    const double seconds = to_seconds(*record.first_output - record.received);
    add("first_token", std::to_string(std::lround(seconds * 1e3)) + "ms");
  }
  line.append(" ").append(record.outcome_name());
  if (!record.outcome && !record.outcome.error().message.empty())
    line.append(": ").append(record.outcome.error().message);
  return line;
}

void write_route_fields(JsonWriter& json, const RequestRecord& record) {
  const routing::Route& route = *record.route;
  const routing::Placement decode = route.decode.value_or(route.prefill);
  json.field("way", to_string(route.way))
      .field("reason", record.reason_name())
      .field("prefill_worker", record.worker_at(route.prefill).url())
      .field_if_set("prefill_rank", route.prefill.rank)
      .field("decode_worker", record.worker_at(decode).url())
      .field_if_set("decode_rank", decode.rank)
      .field("predicted_cached_tokens", record.predicted_hit)
      .field("retries", record.retries);
}

std::string write_fields(const RequestRecord& record) {
  std::string object;
  object.reserve(640);
  JsonWriter json(object);
  const auto add_seconds = [&](std::string_view key, std::optional<double> seconds) {
    if (seconds) json.field(key, std::round(*seconds * 1e6) / 1e6);
  };
  const generation::Usage usage = record.billed_usage();
  json.begin_object()
      .field("request_id", record.id)
      .field("route", record.endpoint)
      .field("status", record.status)
      .field("outcome", record.outcome_name())
      .field("tenant", record.tenant)
      .field("model", record.model)
      .field("prompt_tokens", usage.prompt_tokens)
      .field("cached_tokens", usage.cached_tokens)
      .field("completion_tokens", usage.completion_tokens)
      .field("reasoning_tokens", usage.reasoning_tokens);
  add_seconds("duration_s", to_seconds(*record.ended - record.arrived));
  if (record.routed) add_seconds("queue_s", to_seconds(*record.routed - *record.prepared));
  add_seconds("first_token_s", record.time_to_first_token());
  add_seconds("token_gap_s", record.gaps.mean());
  if (record.route) write_route_fields(json, record);
  if (!record.passthrough_cause.empty()) json.field("passthrough", record.passthrough_cause);
  if (!record.finishes.empty()) json.field("finish_reason", to_string(record.finishes[0]));
  if (record.trace) json.field("trace_id", record.trace->to_hex());
  if (!record.outcome && !record.outcome.error().message.empty())
    json.field("error", record.outcome.error().message);
  json.end_object();
  return object;
}

}  // namespace

void log_request(const RequestRecord& record, bool is_warning) {
  log::write(is_warning ? log::Level::warning : log::Level::info, describe(record),
             log::is_json() ? write_fields(record) : "");
}

}  // namespace baton::telemetry
