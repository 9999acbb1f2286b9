#include "sizing_route.h"

#include "baton/base/json_writer.h"
#include "baton/net/http_server.h"

namespace baton::admin {
namespace {

void write_figures(JsonWriter& json, const std::optional<sizing::Figures>& figures) {
  if (!figures) {
    json.null();
    return;
  }
  json.begin_object()
      .field("within_targets", figures->within_targets)
      .field("hit_rate", figures->hit_rate)
      .end_object();
}

void write_advice(JsonWriter& json, const config::ModelEntry& model, const sizing::Advice& advice) {
  json.begin_object().field("model", model.name);
  json.key("targets")
      .begin_object()
      .field("first_token_s", model.targets.first_token)
      .field("token_gap_s", model.targets.token_gap)
      .end_object();
  json.field("other_routers", model.has_other_routers);
  json.field("basis", to_string(advice.basis)).field("explanation", advice.explanation);
  json.key("current").begin_object();
  for (const Role role : routing::kRoles) json.field(to_string(role), advice.current[role]);
  json.end_object().key("desired").begin_object();
  for (const Role role : routing::kRoles) {
    if (advice.desired[role] > 0) json.field(to_string(role), advice.desired[role]);
  }
  write_figures(json.end_object().key("observed"), advice.observed);
  write_figures(json.key("at_current"), advice.at_current);
  write_figures(json.key("at_desired"), advice.at_desired);
  json.field("replayed_requests", advice.replayed_requests)
      .field("requests_per_second", advice.requests_per_second)
      .end_object();
}

}  // namespace

net::Task<> serve_sizing(models::Catalog& models, net::HttpExchange& http) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().key("models").begin_array();
  for (const models::ServedModel& model : models.all()) {
    if (model.sizer && model.owns_fleet) write_advice(json, model.settings, model.sizer->advice());
  }
  json.end_array().end_object();
  return net::serve_json(std::move(body), http);
}

}  // namespace baton::admin
