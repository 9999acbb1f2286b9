#include "baton/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "state_metrics.h"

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

constexpr std::array kUsageKinds{"prompt", "cached", "output", "reasoning"};

}  // namespace

struct Metrics::Families {
  using UsageCounters = std::array<prometheus::Counter*, kUsageKinds.size()>;

  // Looking up a series by its labels is slow, and a request has four of these.
  UsageCounters usage_of(const std::string& tenant, const std::string& model) {
    const std::scoped_lock lock(mutex);
    if (const auto known = usage_series.find({tenant, model}); known != usage_series.end())
      return known->second;
    UsageCounters series{};
    for (std::size_t kind = 0; kind < series.size(); ++kind)
      series.at(kind) =
          &usage.Add({{"tenant", tenant}, {"model", model}, {"kind", kUsageKinds.at(kind)}});
    return usage_series[{tenant, model}] = series;
  }

  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, UsageCounters> usage_series;
  Registry registry;
  Counters& responses = counters(registry, "baton_http_responses_total",
                                 "Responses on the clients' port, by route and status.");
  Counters& admin_responses = counters(registry, "baton_admin_responses_total",
                                       "Responses on the admin and metrics ports, by status.");
  Counters& usage =
      counters(registry, "baton_usage_tokens_total", "Tokens used, as clients were told of them.");
  Counters& targets = counters(registry, "baton_target_requests_total",
                               "Requests that have met a model's target, or missed it.");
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
  prometheus::Counter& store_failures =
      counters(registry, "baton_store_failures_total",
               "Requests that failed because the store of responses could not be used.")
          .Add({});
  prometheus::Counter& store_evictions =
      counters(registry, "baton_store_evictions_total",
               "Stored responses that were dropped before their time, for lack of room.")
          .Add({});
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

void Metrics::start_series(const config::Config& config) {
  // Past this, most pairs would never be used.
  constexpr std::size_t kMaxPairs = 2500;
  const bool has_few_pairs = config.tenants.size() * config.models.size() <= kMaxPairs;
  for (const config::ModelEntry& model : config.models) {
    if (config.tenants.empty()) families_->usage_of("", model.name);
    for (std::size_t index = 0; has_few_pairs && index < config.tenants.size(); ++index)
      families_->usage_of(config.tenants[index].name, model.name);
    for (const char* met : {"true", "false"}) {
      if (model.targets.first_token)
        families_->targets.Add({{"model", model.name}, {"target", "first_token"}, {"met", met}});
      if (model.targets.token_gap)
        families_->targets.Add({{"model", model.name}, {"target", "token_gap"}, {"met", met}});
    }
  }
}

void Metrics::count(const RequestRecord& record) {
  families_->responses.Add({{"route", record.endpoint}, {"status", std::to_string(record.status)}})
      .Increment();
  if (!record.is_generation) return;
  count_usage(record);
  count_targets(record);
  count_generation(record);
}

void Metrics::count_admin_response(int status) {
  families_->admin_responses.Add({{"status", std::to_string(status)}}).Increment();
}

void Metrics::count_usage(const RequestRecord& record) {
  const generation::Usage usage = record.billed_usage();
  if (usage.prompt_tokens + usage.completion_tokens == 0) return;
  const std::array counts{usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens,
                          usage.reasoning_tokens};
  for (std::size_t kind = 0; auto* series : families_->usage_of(record.tenant, record.model))
    series->Increment(static_cast<double>(counts.at(kind++)));
}

void Metrics::count_targets(const RequestRecord& record) {
  for (const auto& [name, met] : {std::pair("first_token", record.meets_first_token_target()),
                                  {"token_gap", record.meets_token_gap_target()}}) {
    if (!met) continue;
    families_->targets
        .Add({{"model", record.model}, {"target", name}, {"met", *met ? "true" : "false"}})
        .Increment();
  }
}

void Metrics::count_generation(const RequestRecord& record) {
  const std::string& model = record.model;
  const std::string outcome(record.outcome_name());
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

void Metrics::count_store_failure() {
  families_->store_failures.Increment();
}

void Metrics::count_store_evictions(std::size_t responses) {
  families_->store_evictions.Increment(static_cast<double>(responses));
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
  // The state comes first: once it shows no request in flight, every request is in the counts.
  const std::string state = co_await render_state(server, models);
  co_return state + prometheus::TextSerializer().Serialize(families_->registry.Collect());
}

}  // namespace baton::telemetry
