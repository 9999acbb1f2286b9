#include "state_metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "baton/base/invariant.h"
#include "baton/base/log.h"

namespace baton::telemetry {
namespace {

using prometheus::Labels;
using prometheus::Registry;

void set_counter(Registry& registry, const char* name, const char* help, const Labels& labels,
                 const auto& value) {
  prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(
      static_cast<double>(value));
}

void set_gauge(Registry& registry, const char* name, const char* help, const Labels& labels,
               auto value) {
  prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(
      static_cast<double>(value));
}

void add_rank(Registry& registry, const Labels& labels, const routing::RankStatus& rank) {
  set_gauge(registry, "baton_booked_requests", "Unfinished requests on a rank.", labels,
            rank.load.requests);
  set_gauge(registry, "baton_booked_prefill_tokens",
            "Prompt tokens that a rank has still to compute.", labels, rank.load.prefill_tokens);
  set_gauge(registry, "baton_booked_decode_tokens", "Prompt tokens that a rank holds for decoding.",
            labels, rank.load.decode_tokens);
  set_gauge(registry, "baton_other_routers_requests", "Requests that a rank reports beyond ours.",
            labels, rank.others_load.requests);
  set_gauge(registry, "baton_indexed_blocks", "Blocks known to be in a rank's cache.", labels,
            rank.indexed_blocks);
  set_gauge(registry, "baton_waiting_requests", "Requests that the router holds for a rank.",
            labels, rank.waiting);
  set_gauge(registry, "baton_cache_trust",
            "The share of a rank's predicted hits that routing counts on.", labels, rank.trust);
  for (std::size_t alert = 0; alert < rank.alerts.size(); ++alert) {
    Labels named = labels;
    named["alert"] = routing::kAlertNames.at(alert);
    set_gauge(registry, "baton_cache_alert",
              "1 while what we believe of a rank's cache is in doubt.", named,
              rank.alerts.at(alert));
  }
  set_counter(registry, "baton_orphan_blocks_total",
              "Announced blocks whose parent was never seen.", labels, rank.orphan_blocks);
  set_counter(registry, "baton_routed_requests_total", "Requests routed to a rank.", labels,
              rank.routed);
}

void add_worker(Registry& registry, std::string_view model, const fleet::WorkerStatus& worker) {
  Labels labels{{"model", std::string(model)},
                {"worker", worker.config.url()},
                {"role", std::string(to_string(worker.config.role))}};
  // One that was taken out on purpose is not down.
  if (worker.standing == fleet::Standing::member)
    set_gauge(registry, "baton_worker_up", "1 if a worker takes requests.", labels, worker.is_up());
  if (worker.is_up()) {
    set_gauge(registry, "baton_cache_loss_tokens",
              "Recently used tokens that no other worker of its role has cached.", labels,
              worker.cache_loss_tokens);
  }
  for (std::size_t rank = 0; rank < worker.ranks.size(); ++rank) {
    labels["rank"] = std::to_string(rank);
    add_rank(registry, labels, worker.ranks[rank]);
  }
}

void add_model(Registry& registry, const models::ServedModel& model) {
  const Labels labels{{"model", model.settings.name}};
  const dispatch::SharedFleet& shared = *model.backend.shared;
  const auto tokenizer_cache = model.text.cache_stats();
  set_gauge(registry, "baton_model_ready", "1 if a model has the workers that it needs.", labels,
            model.fleet.roster()->ready);
  set_gauge(registry, "baton_event_backlog", "Batches of KV events that wait to be applied.",
            labels, model.fleet.event_backlog());
  set_counter(registry, "baton_routing_seconds_total",
              "CPU time in a model's routing, which runs on one thread at a time.", labels,
              to_seconds(model.fleet.routing_time()));
  for (std::size_t thread = 0; const Duration time : model.fleet.event_times()) {
    set_counter(registry, "baton_event_seconds_total", "CPU time of a thread that reads KV events.",
                {{"model", model.settings.name}, {"thread", std::to_string(thread++)}},
                to_seconds(time));
  }
  set_gauge(registry, "baton_tokenizer_cache_bytes", "The size of the tokenizer's cache.", labels,
            tokenizer_cache.held_bytes);
  set_counter(registry, "baton_tokenizer_cache_reused_bytes_total",
              "Prompt text that was not tokenized again.", labels, tokenizer_cache.reused_bytes);
  set_counter(registry, "baton_template_skipped_bytes_total",
              "Prompt text that was not rendered again.", labels, tokenizer_cache.skipped_bytes);
  set_counter(registry, "baton_missing_handoffs_total",
              "Prompts that decode computed again, since prefill handed nothing over.", labels,
              shared.missing_handoffs);
  set_counter(registry, "baton_cache_releases_total",
              "Caches that prefill was told to drop, unfetched.", labels, shared.cache_releases);
  const replay::Targets& targets = model.settings.targets;
  for (const auto& [name, seconds] :
       {std::pair("first_token", targets.first_token), {"token_gap", targets.token_gap}}) {
    if (!seconds) continue;
    set_gauge(registry, "baton_target_seconds", "A model's targets, from the config.",
              {{"model", model.settings.name}, {"target", name}}, *seconds);
  }
}

void add_advice(Registry& registry, const std::string& model, const sizing::Advice& advice) {
  for (const Role role : routing::kRoles) {
    if (advice.desired[role] == 0) continue;
    set_gauge(registry, "baton_desired_workers", "The workers that a role needs for the targets.",
              {{"model", model}, {"role", std::string(to_string(role))}}, advice.desired[role]);
  }
}

void add_recording(Registry& registry, const sizing::Recorder::Totals& totals) {
  for (const auto& [outcome, count] : {std::pair("written", totals.written),
                                       {"dropped", totals.dropped},
                                       {"failed", totals.failed}}) {
    set_counter(registry, "baton_recorded_requests_total", "Requests recorded for replay, or not.",
                {{"outcome", outcome}}, count);
  }
}

void add_queues(Registry& registry, models::Catalog& models) {
  const dispatch::Resources& resources = models.all().front().backend.resources;
  std::size_t waiting = resources.slots.waiting();
  for (const models::ServedModel& model : models.all()) {
    if (model.owns_fleet) waiting += model.backend.shared->decode_slots.waiting();
  }
  set_gauge(registry, "baton_slot_queue", "Choices that wait for a slot.", {}, waiting);
  for (std::size_t size = 0; const std::size_t queued : resources.pools.queued()) {
    set_gauge(registry, "baton_preparation_queue", "Requests that wait to be parsed and tokenized.",
              {{"size", std::string(net::SizedPools::kSizeNames.at(size++))}}, queued);
  }
}

}  // namespace

net::Task<std::string> render_state(ServerStatus server, models::Catalog& models) {
  Registry state;
  set_gauge(state, "baton_requests_in_flight", "Requests being served.", {}, server.in_flight);
  set_counter(state, "baton_exported_spans_total", "Spans that the collector has accepted.", {},
              server.spans.exported);
  set_counter(state, "baton_dropped_spans_total", "Spans that never reached the collector.", {},
              server.spans.dropped);
  set_counter(state, "baton_dropped_log_lines_total",
              "Lines that the log's reader had no room for.", {}, log::dropped_lines());
  set_gauge(state, "baton_connections", "Open connections of clients.", {}, server.connections);
  set_gauge(state, "baton_bytes_in_flight", "Bodies, prompts and replies that are held.", {},
            server.bytes_in_flight);
  if (const auto& shared = server.shared_limits) {
    set_gauge(state, "baton_shared_limits_up", "1 if the server that shares limits answers.", {},
              shared->is_connected);
    set_gauge(state, "baton_shared_limits_routers", "Routers that share the tenants' limits.", {},
              shared->routers);
  }
  set_counter(state, "baton_broken_invariants_total",
              "Bugs in baton that it has noticed and logged.", {}, broken_invariants());
  if (server.recorded) add_recording(state, *server.recorded);
  add_queues(state, models);
  for (models::ServedModel& model : models.all()) {
    add_model(state, model);
    if (model.sizer && model.owns_fleet)
      add_advice(state, model.settings.name, model.sizer->advice());
    for (const fleet::WorkerStatus& worker : co_await model.fleet.status())
      add_worker(state, model.settings.name, worker);
  }
  co_return prometheus::TextSerializer().Serialize(state.Collect());
}

}  // namespace baton::telemetry
