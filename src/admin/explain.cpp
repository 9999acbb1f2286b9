#include "explain.h"

#include <cmath>

#include "baton/base/json_writer.h"

namespace baton::admin {
namespace {

double rounded(double number) {
  return std::round(number * 1e6) / 1e6;
}

void write_placement(JsonWriter& json, const RequestRecord& record,
                     const routing::Placement& placement) {
  json.field("worker", record.worker_at(placement).url()).field("rank", placement.rank);
}

void write_fetch(JsonWriter& json, const RequestRecord& record,
                 const std::optional<routing::Fetch>& fetch) {
  if (!fetch) return;
  write_placement(json.key("fetch").begin_object(), record, fetch->source);
  json.field("tokens", fetch->tokens).end_object();
}

void write_candidate(JsonWriter& json, const RequestRecord& record,
                     const routing::Candidate& candidate) {
  write_placement(json.begin_object(), record, candidate.placement);
  write_fetch(json, record, candidate.fetch);
  json.field("overlap_tokens", candidate.overlap_tokens)
      .field("requests", candidate.load.requests)
      .field("prefill_tokens", candidate.load.prefill_tokens)
      .field("decode_tokens", candidate.load.decode_tokens)
      .field("waiting", candidate.waiting)
      .field("wait_s", rounded(candidate.wait_seconds))
      .field("prefill_s", rounded(candidate.prefill_seconds))
      .field("cost", rounded(candidate.cost))
      .end_object();
}

void write_decision_fields(JsonWriter& json, const RequestRecord& record) {
  if (record.model.empty()) return;
  json.field("model", record.model);
  if (!record.prepared) return;
  json.field("mode", record.passthrough_cause.empty() ? "tokens" : "passthrough")
      .field("policy", to_string(record.policy))
      .field("prompt_tokens", record.usage.prompt_tokens);
  if (!record.route) return;

  const routing::Route& route = *record.route;
  write_placement(json.key("prefill").begin_object(), record, route.prefill);
  write_placement(json.end_object().key("decode").begin_object(), record,
                  route.decode.value_or(route.prefill));
  write_fetch(json.end_object(), record, route.fetch);
  json.field("way", to_string(route.way))
      .field("reason", record.reason_name())
      .field("predicted_hit", route.predicted_hit)
      .field("diverges_at", route.explanation.best_overlap_tokens)
      .field("candidate_count", route.explanation.candidate_count);
  json.key("ways").begin_object();
  for (std::size_t way = 0; const auto& cheapest : route.explanation.ways) {
    json.key(routing::kWayNames.at(way++));
    if (cheapest) {
      write_candidate(json, record, *cheapest);
    } else {
      json.null();
    }
  }
  json.end_object().key("candidates").begin_array();
  for (const routing::Candidate& candidate : route.explanation.candidates)
    write_candidate(json, record, candidate);
  json.end_array();
}

void write_phases(JsonWriter& json, const RequestRecord& record) {
  const auto phase = [&](std::string_view name, std::optional<TimePoint> begin,
                         std::optional<TimePoint> end) {
    // A phase in which the request ended lasted until then.
    if (!end) end = record.ended;
    json.field(name,
               begin && end ? std::optional(rounded(to_seconds(*end - *begin))) : std::nullopt);
  };
  json.begin_object();
  phase("prepare", record.received, record.prepared);
  phase("queue", record.prepared, record.routed);
  phase("first_token", record.routed, record.first_output);
  phase("decode", record.first_output, record.ended);
  json.end_object();
}

}  // namespace

std::string write_decision(const RequestRecord& record) {
  std::string body;
  JsonWriter json(body);
  write_decision_fields(json.begin_object(), record);
  json.end_object();
  return body;
}

std::string write_request(const RequestRecord& record) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("id", record.id).key("outcome");
  if (!record.outcome) {
    json.value(to_string(record.outcome.error().kind));
    if (!record.outcome.error().message.empty())
      json.field("error", record.outcome.error().message);
  } else {
    const char* unfinished = record.route ? "running" : "waiting";
    json.value(record.ended ? "ok" : unfinished);
  }
  write_decision_fields(json, record);
  json.field("age_s", rounded(to_seconds(Clock::now() - record.received)));
  if (!record.tenant.empty()) json.field("tenant", record.tenant);
  if (record.ended) json.field("status", record.status);
  if (record.trace) json.field("trace_id", record.trace->to_hex());
  json.field("route", record.endpoint)
      .field("cached_tokens", record.usage.cached_tokens)
      .field("reasoning_tokens", record.usage.reasoning_tokens)
      .field("first_token_s", record.time_to_first_token())
      .field("token_gap_s", record.gaps.mean());
  // A reload may have changed the model's targets since.
  json.key("targets_s")
      .begin_object()
      .field("first_token", record.targets.first_token)
      .field("token_gap", record.targets.token_gap)
      .end_object();
  json.key("meets_targets")
      .begin_object()
      .field("first_token", record.meets_first_token_target())
      .field("token_gap", record.meets_token_gap_target())
      .end_object();
  json.field("retries", record.retries)
      .field("reported_hit", record.reported_hit)
      .field("completion_tokens", record.usage.completion_tokens);
  write_phases(json.key("phases_s"), record);
  json.end_object();
  return body;
}

}  // namespace baton::admin
