#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

void RequestRecord::note_work(const config::ModelEntry& served, const dispatch::Work& work,
                              std::size_t prompt_tokens) {
  prepared = Clock::now();
  model = served.name;
  targets = served.targets;
  policy = served.fleet.routing.policy;
  usage.prompt_tokens = prompt_tokens;
  passthrough_cause = work.job.passthrough_cause;
  shows_first_token = work.routing.shows_first_token;
}

void RequestRecord::note_route(routing::Route chosen,
                               std::shared_ptr<const fleet::Roster> workers) {
  roster = std::move(workers);
  if (!routed) routed = Clock::now();
  route = std::move(chosen);
}

bool RequestRecord::was_served() const {
  return first_output || (route && (outcome || outcome.error().kind == ErrorKind::cancelled));
}

generation::Usage RequestRecord::billed_usage() const {
  const bool has_got_output = status == 200 && first_output;
  return was_served() && (has_got_output || !is_our_failure()) ? usage : generation::Usage();
}

std::optional<double> RequestRecord::time_to_first_token() const {
  if (!first_output || !shows_first_token) return std::nullopt;
  return to_seconds(*first_output - received);
}

std::optional<bool> RequestRecord::meets_first_token_target() const {
  if (!targets.first_token) return std::nullopt;
  if (const auto seconds = time_to_first_token()) return *seconds <= *targets.first_token;
  // Else an overloaded fleet would meet its target with the few requests that get through.
  const bool waited_in_vain = shows_first_token && to_seconds(ended.value_or(Clock::now()) -
                                                              received) > *targets.first_token;
  return !first_output && (is_our_failure() || waited_in_vain) ? std::optional(false)
                                                               : std::nullopt;
}

std::optional<bool> RequestRecord::meets_token_gap_target() const {
  const auto mean = gaps.mean();
  return targets.token_gap && mean ? std::optional(*mean <= *targets.token_gap) : std::nullopt;
}

}  // namespace baton::telemetry
