#include "simulated_fleet.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace baton::sizing {
namespace {

// Engines do not tell theirs. It lets short prompts share a step, as they do in any engine.
constexpr std::size_t kUsualChunkTokens = 8192;
// As the router takes it for a worker that does not tell its own.
constexpr std::size_t kAssumedCacheTokens = 1 << 20;

// The router cannot count the tokens of a reply in passthrough.
double mean_token_gap(const Window& window) {
  double seconds = 0;
  double tokens = 0;
  for (const Window::Entry& entry : window.entries()) {
    if (!entry.served.token_gap) continue;
    seconds += *entry.served.token_gap * static_cast<double>(entry.served.output_tokens);
    tokens += static_cast<double>(entry.served.output_tokens);
  }
  return tokens > 0 ? seconds / tokens : 0;
}

timing::TimingModel timing_like(const routing::Survey& survey, const Window& window) {
  const routing::PrefillSpeed& prefill = *survey.prefill_speed;
  const routing::DecodeSpeed decode =
      survey.decode_speed ? *survey.decode_speed : routing::DecodeSpeed{mean_token_gap(window)};
  return {.prefill_tokens_per_second = 1 / prefill.per_token,
          .prefill_overhead_seconds = prefill.per_request,
          .attention_tokens = prefill.per_attention_pair > 0
                                  ? 2 * prefill.per_token / prefill.per_attention_pair
                                  : std::numeric_limits<double>::infinity(),
          .decode_step_seconds = decode.per_step,
          .decode_seconds_per_token = decode.per_running_token};
}

}  // namespace

replay::Scenario scenario_like(const routing::Survey& survey, const Window& window,
                               const Targets& targets) {
  const auto& [prefill, decode, both] = survey.roles;
  const routing::RoleSurvey& starter = prefill.ranks >= both.ranks ? prefill : both;
  const routing::RoleSurvey& decoder = decode.ranks >= both.ranks ? decode : both;
  replay::Scenario scenario{
      .routing = survey.settings,
      .cache_tokens = starter.capacity_tokens.value_or(kAssumedCacheTokens),
      .timing = timing_like(survey, window),
      .chunk_tokens = kUsualChunkTokens,
      .decode_tokens = decoder.capacity_tokens,
      .max_running = decoder.max_running,
      .transfer_seconds_per_token = survey.prefill_speed->per_moved_token,
      .prefill_on_decode = survey.settings.prefill_on_decode && decode.computes_prompts,
      .both_take_handoffs = both.takes_handoffs,
      .first_token_target = targets.first_token};
  scenario.routing.token_gap = targets.token_gap;
  if (survey.settings.fetch && starter.shares_prefixes && decoder.shares_prefixes)
    scenario.fetch_seconds_per_token = survey.prefill_speed->per_fetched_token;
  return scenario;
}

Counts ranks_of(const Counts& workers, const routing::Survey& survey) {
  Counts ranks;
  for (const Role role : routing::kRoles) {
    const routing::RoleSurvey& kind = survey.roles[role];
    if (kind.workers > 0) ranks[role] = workers[role] * kind.ranks / kind.workers;
  }
  return ranks;
}

}  // namespace baton::sizing
