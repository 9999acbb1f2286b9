#include "baton/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "series.h"
#include "state_metrics.h"

namespace baton::telemetry {
namespace {

using prometheus::Registry;
using Buckets = prometheus::Histogram::BucketBoundaries;
using Counters = Series<prometheus::Counter>;
using Histograms = Series<prometheus::Histogram, Buckets>;

constexpr std::array kUsageKinds{"prompt", "cached", "output", "reasoning"};

}  // namespace

struct Metrics::Families {
  Counters counters(const char* name, std::vector<std::string> labels, const char* help) {
    return {prometheus::BuildCounter().Name(name).Help(help).Register(registry), std::move(labels)};
  }
  Histograms histograms(const char* name, std::vector<std::string> labels, Buckets buckets,
                        const char* help) {
    return {prometheus::BuildHistogram().Name(name).Help(help).Register(registry),
            std::move(labels), std::move(buckets)};
  }

  const Buckets times{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300};
  Registry registry;
  Counters responses = counters("baton_http_responses_total", {"route", "status"},
                                "Responses on the clients' port, by route and status.");
  Counters admin_responses = counters("baton_admin_responses_total", {"status"},
                                      "Responses on the admin and metrics ports, by status.");
  Counters usage = counters("baton_usage_tokens_total", {"tenant", "model", "kind"},
                            "Tokens used, as clients were told of them.");
  Counters targets = counters("baton_target_requests_total", {"model", "target", "met"},
                              "Requests that have met a model's target, or missed it.");
  Counters requests = counters("baton_requests_total", {"model", "outcome"},
                               "Requests that have ended, by outcome.");
  Counters passthrough = counters("baton_passthrough_requests_total", {"model"},
                                  "Requests that went to an engine's own OpenAI route.");
  Counters prompt_tokens = counters("baton_prompt_tokens_total", {"model"},
                                    "Prompt tokens of requests that gave output.");
  Counters cached_tokens = counters("baton_cached_tokens_total", {"model"},
                                    "Prompt tokens that workers found in their cache.");
  Counters predicted_tokens = counters("baton_predicted_cached_tokens_total", {"model"},
                                       "Prompt tokens that routing expected in the cache.");
  Counters ways = counters("baton_way_requests_total", {"model", "way"},
                           "Routed requests, by the way that their prompt took.");
  Counters way_costs =
      counters("baton_way_cost_seconds_total", {"model", "taken", "way"},
               "What each open way would have cost the requests that took one way.");
  Counters fetched_tokens = counters("baton_fetched_tokens_total", {"model"},
                                     "Prompt tokens that a rank fetched from another.");
  Counters completion_tokens =
      counters("baton_completion_tokens_total", {"model"}, "Output tokens.");
  Counters retries = counters("baton_retries_total", {"model", "way"},
                              "Choices that a worker failed, and that had somewhere else to go.");
  Counters tenant_requests = counters("baton_tenant_requests_total", {"tenant", "outcome"},
                                      "A tenant's requests, by outcome.");
  Counters tenant_tokens =
      counters("baton_tenant_tokens_total", {"tenant"}, "A tenant's prompt and output tokens.");
  Counters store_failures =
      counters("baton_store_failures_total", {},
               "Requests that failed because the store of responses could not be used.");
  Counters store_evictions =
      counters("baton_store_evictions_total", {},
               "Stored responses that were dropped before their time, for lack of room.");
  Histograms loop_lag = histograms("baton_event_loop_lag_seconds", {},
                                   {0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5},
                                   "How late a timer runs on an I/O thread.");
  Histograms first_token = histograms("baton_time_to_first_token_seconds", {"model"}, times,
                                      "From the end of the upload to the first token.");
  Histograms token_gap =
      histograms("baton_token_gap_seconds", {"model"},
                 {TokenGaps::kBounds.begin(), TokenGaps::kBounds.end()}, "Between output tokens.");
  Histograms phases = histograms("baton_phase_seconds", {"model", "phase"}, times,
                                 "The time of each phase of a request.");
  Counters reloads =
      counters("baton_reloads_total", {"outcome"}, "Reloads of the config, by outcome.");
};

// Prometheus sees no increase in a series' first sample, so those that alerts watch begin at 0.
Metrics::Metrics() : families_(std::make_unique<Families>()) {
  families_->reloads.of({"failed"});
  families_->store_failures.of({});
  families_->store_evictions.of({});
  families_->loop_lag.of({});
}

Metrics::~Metrics() = default;

void Metrics::start_series(const config::Config& config) {
  // Past this, most pairs would never be used.
  constexpr std::size_t kMaxPairs = 2500;
  const bool has_few_pairs = config.tenants.size() * config.models.size() <= kMaxPairs;
  for (const config::ModelEntry& model : config.models) {
    const auto start_usage = [&](std::string_view tenant) {
      for (const char* kind : kUsageKinds) families_->usage.of({tenant, model.name, kind});
    };
    if (config.tenants.empty()) start_usage("");
    for (std::size_t index = 0; has_few_pairs && index < config.tenants.size(); ++index)
      start_usage(config.tenants[index].name);
    for (const char* met : {"true", "false"}) {
      if (model.targets.first_token) families_->targets.of({model.name, "first_token", met});
      if (model.targets.token_gap) families_->targets.of({model.name, "token_gap", met});
    }
  }
}

void Metrics::count(const RequestRecord& record) {
  families_->responses.of({record.endpoint, std::to_string(record.status)}).Increment();
  if (!record.is_generation) return;
  count_usage(record);
  count_targets(record);
  count_generation(record);
}

void Metrics::count_admin_response(int status) {
  families_->admin_responses.of({std::to_string(status)}).Increment();
}

void Metrics::count_usage(const RequestRecord& record) {
  const generation::Usage usage = record.billed_usage();
  if (usage.prompt_tokens + usage.completion_tokens == 0) return;
  const std::array counts{usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens,
                          usage.reasoning_tokens};
  for (std::size_t kind = 0; kind < counts.size(); ++kind) {
    families_->usage.of({record.tenant, record.model, kUsageKinds.at(kind)})
        .Increment(static_cast<double>(counts.at(kind)));
  }
}

void Metrics::count_targets(const RequestRecord& record) {
  for (const auto& [name, met] : {std::pair("first_token", record.meets_first_token_target()),
                                  {"token_gap", record.meets_token_gap_target()}}) {
    if (!met) continue;
    families_->targets.of({record.model, name, *met ? "true" : "false"}).Increment();
  }
}

void Metrics::count_generation(const RequestRecord& record) {
  const std::string& model = record.model;
  const auto outcome = record.outcome_name();
  families_->requests.of({model, outcome}).Increment();
  if (record.route && !record.passthrough_cause.empty())
    families_->passthrough.of({model}).Increment();
  if (record.route) count_way(record);
  const std::string& tenant = record.tenant;
  if (!tenant.empty()) families_->tenant_requests.of({tenant, outcome}).Increment();
  if (!record.first_output) return;
  if (!tenant.empty()) {
    families_->tenant_tokens.of({tenant}).Increment(
        static_cast<double>(record.usage.prompt_tokens + record.usage.completion_tokens));
  }

  const auto add = [&](Counters& family, std::size_t tokens) {
    family.of({model}).Increment(static_cast<double>(tokens));
  };
  add(families_->prompt_tokens, record.usage.prompt_tokens);
  add(families_->cached_tokens, record.usage.cached_tokens);
  add(families_->predicted_tokens, record.predicted_hit);
  add(families_->completion_tokens, record.usage.completion_tokens);

  count_times(record);
}

void Metrics::count_way(const RequestRecord& record) {
  const routing::Route& route = *record.route;
  const std::string_view taken = to_string(route.way);
  families_->ways.of({record.model, taken}).Increment();
  if (route.fetch && record.reported_hit) {
    const std::size_t own_hit = route.predicted_hit - route.fetch->tokens;
    families_->fetched_tokens.of({record.model})
        .Increment(static_cast<double>(std::max(*record.reported_hit, own_hit) - own_hit));
  }
  // Only this policy's costs are seconds, and they say nothing where there was no choice.
  const auto& ways = route.explanation.ways;
  const auto is_open = [](const auto& way) { return way.has_value(); };
  if (record.policy != routing::Policy::predictive || std::ranges::count_if(ways, is_open) < 2)
    return;
  for (std::size_t way = 0; way < ways.size(); ++way) {
    if (!ways[way]) continue;
    families_->way_costs.of({record.model, taken, routing::kWayNames[way]})
        .Increment(ways[way]->cost);
  }
}

void Metrics::count_times(const RequestRecord& record) {
  const auto phase = [&](const char* name, TimePoint begin, TimePoint end) {
    families_->phases.of({record.model, name}).Observe(to_seconds(end - begin));
  };
  phase("prepare", record.received, *record.prepared);
  phase("queue", *record.prepared, *record.routed);
  if (!record.shows_first_token) return;
  phase("first_token", *record.routed, *record.first_output);
  phase("decode", *record.first_output, *record.ended);

  families_->first_token.of({record.model})
      .Observe(to_seconds(*record.first_output - record.received));
  families_->token_gap.of({record.model})
      .ObserveMultiple({record.gaps.counts.begin(), record.gaps.counts.end()}, record.gaps.seconds);
}

void Metrics::count_store_failure() {
  families_->store_failures.of({}).Increment();
}

void Metrics::count_store_evictions(std::size_t responses) {
  families_->store_evictions.of({}).Increment(static_cast<double>(responses));
}

void Metrics::count_reload(bool has_succeeded) {
  families_->reloads.of({has_succeeded ? "ok" : "failed"}).Increment();
}

void Metrics::count_retry(const std::string& model, dispatch::Verdict verdict) {
  using enum dispatch::Verdict;
  if (verdict == stop || verdict == quarantined) return;
  const char* way = verdict == resume ? "resumed" : "restarted";
  families_->retries.of({model, verdict == over_budget ? "over_budget" : way}).Increment();
}

void Metrics::count_loop_lag(Duration lag) {
  families_->loop_lag.of({}).Observe(to_seconds(lag));
}

net::Task<std::string> Metrics::render(ServerStatus server, models::Catalog& models) const {
  // The state comes first: once it shows no request in flight, every request is in the counts.
  const std::string state = co_await render_state(server, models);
  co_return state + prometheus::TextSerializer().Serialize(families_->registry.Collect());
}

}  // namespace baton::telemetry
