#include "baton/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "baton/base/invariant.h"

namespace baton::telemetry {
namespace {

using prometheus::Labels;
using prometheus::Registry;
using Counters = prometheus::Family<prometheus::Counter>;
using Histograms = prometheus::Family<prometheus::Histogram>;
using Buckets = prometheus::Histogram::BucketBoundaries;

Histograms& histograms(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

Counters& counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

void set_counter(Registry& registry, const char* name, const char* help, const Labels& labels,
                 std::uint64_t value) {
  counters(registry, name, help).Add(labels).Increment(static_cast<double>(value));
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
  set_gauge(registry, "baton_tokenizer_cache_bytes", "The size of the tokenizer's cache.", labels,
            tokenizer_cache.held_bytes);
  set_counter(registry, "baton_tokenizer_cache_reused_bytes_total",
              "Prompt text that was not tokenized again.", labels, tokenizer_cache.reused_bytes);
  set_counter(registry, "baton_missing_handoffs_total",
              "Prompts that decode computed again, since prefill handed nothing over.", labels,
              shared.missing_handoffs);
  set_counter(registry, "baton_cache_releases_total",
              "Caches that prefill was told to drop, unfetched.", labels, shared.cache_releases);
}

void add_queues(Registry& registry, models::Catalog& models) {
  const dispatch::Resources& resources = models.all().front().backend.resources;
  std::size_t waiting = resources.slots.waiting();
  for (const models::ServedModel& model : models.all())
    waiting += model.backend.shared->decode_slots.waiting();
  set_gauge(registry, "baton_slot_queue", "Choices that wait for a slot.", {}, waiting);
  for (std::size_t size = 0; const std::size_t queued : resources.pools.queued()) {
    set_gauge(registry, "baton_preparation_queue", "Requests that wait to be parsed and tokenized.",
              {{"size", std::string(net::SizedPools::kSizeNames.at(size++))}}, queued);
  }
}

}  // namespace

struct Metrics::Families {
  Registry registry;
  Counters& requests =
      counters(registry, "baton_requests_total", "Requests that have ended, by outcome.");
  Counters& passthrough = counters(registry, "baton_passthrough_requests_total",
                                   "Requests that went to an engine's own OpenAI route.");
  Counters& prompt_tokens = counters(registry, "baton_prompt_tokens_total",
                                     "Prompt tokens of requests that gave output.");
  Counters& cached_tokens = counters(registry, "baton_cached_tokens_total",
                                     "Prompt tokens that workers found in their cache.");
  Counters& predicted_tokens = counters(registry, "baton_predicted_cached_tokens_total",
                                        "Prompt tokens that routing expected in the cache.");
  Counters& ways = counters(registry, "baton_way_requests_total",
                            "Routed requests, by the way that their prompt took.");
  Counters& way_costs =
      counters(registry, "baton_way_cost_seconds_total",
               "What each open way would have cost the requests that took one way.");
  Counters& fetched_tokens = counters(registry, "baton_fetched_tokens_total",
                                      "Prompt tokens that a rank fetched from another.");
  Counters& completion_tokens =
      counters(registry, "baton_completion_tokens_total", "Output tokens.");
  Counters& retries = counters(registry, "baton_retries_total",
                               "Choices that a worker failed, and that had somewhere else to go.");
  Counters& tenant_requests =
      counters(registry, "baton_tenant_requests_total", "A tenant's requests, by outcome.");
  Counters& tenant_tokens =
      counters(registry, "baton_tenant_tokens_total", "A tenant's prompt and output tokens.");
  prometheus::Histogram& loop_lag =
      histograms(registry, "baton_event_loop_lag_seconds",
                 "How late a timer runs on an I/O thread.")
          .Add({}, Buckets{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5});
  Histograms& first_token = histograms(registry, "baton_time_to_first_token_seconds",
                                       "From the end of the upload to the first token.");
  Histograms& token_gap = histograms(registry, "baton_token_gap_seconds", "Between output tokens.");
  Histograms& phases =
      histograms(registry, "baton_phase_seconds", "The time of each phase of a request.");
  Counters& reloads =
      counters(registry, "baton_reloads_total", "Reloads of the config, by outcome.");
};

// Prometheus sees no increase in a series' first sample, so those that alerts watch begin at 0.
Metrics::Metrics() : families_(std::make_unique<Families>()) {
  families_->reloads.Add({{"outcome", "failed"}});
}

Metrics::~Metrics() = default;

void Metrics::count(const RequestRecord& record) {
  const std::string& model = record.model;
  const std::string outcome(record.outcome ? "ok" : to_string(record.outcome.error().kind));
  families_->requests.Add({{"model", model}, {"outcome", outcome}}).Increment();
  if (record.route && !record.passthrough_cause.empty())
    families_->passthrough.Add({{"model", model}}).Increment();
  if (record.route) count_way(record);
  const std::string& tenant = record.tenant;
  if (!tenant.empty())
    families_->tenant_requests.Add({{"tenant", tenant}, {"outcome", outcome}}).Increment();
  if (!record.first_output) return;
  if (!tenant.empty()) {
    families_->tenant_tokens.Add({{"tenant", tenant}})
        .Increment(
            static_cast<double>(record.usage.prompt_tokens + record.usage.completion_tokens));
  }

  const Labels labels{{"model", model}};
  const auto add = [&](Counters& family, std::size_t tokens) {
    family.Add(labels).Increment(static_cast<double>(tokens));
  };
  add(families_->prompt_tokens, record.usage.prompt_tokens);
  add(families_->cached_tokens, record.usage.cached_tokens);
  add(families_->predicted_tokens, record.predicted_hit);
  add(families_->completion_tokens, record.usage.completion_tokens);

  count_times(record);
}

void Metrics::count_way(const RequestRecord& record) {
  const routing::Route& route = *record.route;
  const std::string taken(to_string(route.way));
  families_->ways.Add({{"model", record.model}, {"way", taken}}).Increment();
  if (route.fetch && record.reported_hit) {
    const std::size_t own_hit = route.predicted_hit - route.fetch->tokens;
    families_->fetched_tokens.Add({{"model", record.model}})
        .Increment(static_cast<double>(std::max(*record.reported_hit, own_hit) - own_hit));
  }
  // Only this policy's costs are seconds, and they say nothing where there was no choice.
  const auto& ways = route.explanation.ways;
  const auto is_open = [](const auto& way) { return way.has_value(); };
  if (record.policy != routing::Policy::predictive || std::ranges::count_if(ways, is_open) < 2)
    return;
  for (std::size_t way = 0; way < ways.size(); ++way) {
    if (!ways[way]) continue;
    families_->way_costs
        .Add({{"model", record.model},
              {"taken", taken},
              {"way", std::string(routing::kWayNames[way])}})
        .Increment(ways[way]->cost);
  }
}

void Metrics::count_times(const RequestRecord& record) {
  static const Buckets buckets{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                               1,     2.5,   5,    10,    30,   60,  300};
  const auto phase = [&](const char* name, TimePoint begin, TimePoint end) {
    families_->phases.Add({{"model", record.model}, {"phase", name}}, buckets)
        .Observe(to_seconds(end - begin));
  };
  phase("prepare", record.received, *record.prepared);
  phase("queue", *record.prepared, *record.routed);
  if (!record.shows_first_token) return;
  phase("first_token", *record.routed, *record.first_output);
  phase("decode", *record.first_output, *record.ended);

  const Labels labels{{"model", record.model}};
  families_->first_token.Add(labels, buckets)
      .Observe(to_seconds(*record.first_output - record.received));
  static const Buckets gap_buckets(TokenGaps::kBounds.begin(), TokenGaps::kBounds.end());
  families_->token_gap.Add(labels, gap_buckets)
      .ObserveMultiple({record.gaps.counts.begin(), record.gaps.counts.end()}, record.gaps.seconds);
}

void Metrics::count_reload(bool has_succeeded) {
  families_->reloads.Add({{"outcome", has_succeeded ? "ok" : "failed"}}).Increment();
}

void Metrics::count_retry(const std::string& model, dispatch::Verdict verdict) {
  using enum dispatch::Verdict;
  if (verdict == stop || verdict == quarantined) return;
  const char* way = verdict == resume ? "resumed" : "restarted";
  families_->retries.Add({{"model", model}, {"way", verdict == over_budget ? "over_budget" : way}})
      .Increment();
}

void Metrics::count_loop_lag(Duration lag) {
  families_->loop_lag.Observe(to_seconds(lag));
}

net::Task<std::string> Metrics::render(ServerStatus server, models::Catalog& models) const {
  // State is read afresh for each scrape, so a rank that is gone leaves no stale series.
  Registry state;
  set_gauge(state, "baton_requests_in_flight", "Requests being served.", {}, in_flight.load());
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
  add_queues(state, models);
  for (models::ServedModel& model : models.all()) {
    add_model(state, model);
    for (const fleet::WorkerStatus& worker : co_await model.fleet.status())
      add_worker(state, model.settings.name, worker);
  }
  const prometheus::TextSerializer serializer;
  co_return serializer.Serialize(state.Collect()) +
      serializer.Serialize(families_->registry.Collect());
}

}  // namespace baton::telemetry
