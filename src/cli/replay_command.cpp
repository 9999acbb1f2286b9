#include "replay_command.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <future>
#include <iostream>

#include "baton/base/cores.h"
#include "baton/base/log.h"
#include "baton/base/text.h"
#include "baton/replay/chart.h"
#include "baton/replay/table.h"

#include "flag_values.h"

namespace baton::cli {
namespace {

replay::Run run_one(const replay::Trace& trace, const replay::Scenario& scenario,
                    const ReplayOptions& options) {
  if (options.smallest) return sizing::smallest_fleet(trace, scenario);
  if (options.scaler) {
    const auto rule = from_name<sizing::ScalingRule>(sizing::kScalingRuleNames, *options.scaler);
    return sizing::follow_scaler(trace, scenario, {rule, options.context_tokens});
  }
  return {scenario, replay::simulate(trace, scenario), scenario.first_token_target.has_value()};
}

// Runs share nothing but the trace, so the results do not depend on the number of cores.
std::vector<replay::Run> run_on_all_cores(const replay::Trace& trace,
                                          std::span<const replay::Scenario> scenarios,
                                          const ReplayOptions& options) {
  std::vector<replay::Run> runs(scenarios.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < runs.size(); i = next++) {
      runs[i] = run_one(trace, scenarios[i], options);
    }
  };
  std::vector<std::future<void>> threads(std::clamp<std::size_t>(usable_cores(), 1, runs.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
  return runs;
}

void write(std::ostream& out, std::string_view name, std::string_view text) {
  if (!(out << text << std::flush))
    throw_invalid("cannot write {}: {}", name, std::strerror(errno));
}

void check_sizing_flags(const ReplayOptions& options) {
  const replay::Sweep& sweep = options.sweep;
  if ((options.smallest || options.scaler == "baton") && !sweep.base.targets().any()) {
    throw_invalid("{} needs a target: give --first-token, --token-gap or both",
                  options.smallest ? "--smallest" : "--scaler baton");
  }
  if (options.smallest &&
      sweep.prefill_ranks.size() * sweep.decode_ranks.size() * sweep.both_ranks.size() > 1)
    throw_invalid("--smallest finds the numbers of ranks, so they cannot be lists");
}

void log_what_was_recorded(const replay::Trace::Recorded& recorded) {
  log::info("as recorded: mean first token {}, hit rate {}",
            recorded.first_token ? fmt::format("{:.3f} s", *recorded.first_token) : "unknown",
            recorded.hit_rate ? fmt::format("{:.1f}%", 100 * *recorded.hit_rate) : "unknown");
}

}  // namespace

std::vector<routing::Policy> parse_policies(std::string_view text) {
  std::vector<routing::Policy> policies;
  for (const std::string_view name : split_list(text)) {
    if (std::ranges::count(routing::kPolicyNames, name) == 0) {
      throw_invalid("--policy must be one of {}, not '{}'", comma_list(routing::kPolicyNames),
                    excerpt(name));
    }
    const auto policy = from_name<routing::Policy>(routing::kPolicyNames, name);
    if (std::ranges::count(policies, policy) == 0) policies.push_back(policy);
  }
  return policies;
}

void run_replay(ReplayOptions options) {
  replay::Sweep& sweep = options.sweep;
  sweep.base.transfer_seconds_per_token = options.transfer_us_per_token / 1e6;
  if (options.fetch_us_per_token)
    sweep.base.fetch_seconds_per_token = *options.fetch_us_per_token / 1e6;
  sweep.base.timing.decode_seconds_per_token = options.decode_us_per_token / 1e6;
  if (sweep.both_ranks.front() > 0) sweep.prefill_ranks = sweep.decode_ranks = {0};
  check_sizing_flags(options);
  if (sweep.policies.empty() && (options.smallest || options.scaler))
    sweep.policies = {routing::Policy::predictive};
  if (sweep.policies.empty()) sweep.policies = parse_policies(comma_list(routing::kPolicyNames));
  if (options.svg && sweep.speeds.size() == 1)
    sweep.speeds = replay::speeds_around(sweep.speeds[0]);
  const std::vector<replay::Scenario> scenarios = sweep.scenarios();
  const std::size_t lines = scenarios.size() / sweep.speeds.size();
  if (options.svg && lines > replay::kMaxChartLines) {
    throw_invalid("--svg draws at most {} lines, and these policies and fleets make {}",
                  replay::kMaxChartLines, lines);
  }

  const replay::Trace trace = value_or_throw(replay::Trace::load(options.trace, options.model));
  if (trace.recorded) log_what_was_recorded(*trace.recorded);
  if (trace.left_out > 0) log::info("prompts left out for their length: {}", trace.left_out);
  std::ofstream svg;
  if (options.svg) {
    // A wrong path should not cost the runs.
    svg.open(*options.svg);
    write(svg, *options.svg, "");
  }

  const std::vector<replay::Run> runs = run_on_all_cores(trace, scenarios, options);
  for (const replay::Run& run : runs) {
    if (options.smallest && run.report.within_targets < replay::Targets::kShare) {
      log::warning(
          "with {}, no fleet meets the targets; the one shown comes nearly as close as any",
          to_string(run.scenario.routing.policy));
    }
  }
  write(std::cout, "the results",
        options.json ? replay::to_json_lines(runs) : replay::to_table(runs));
  if (options.svg) write(svg, *options.svg, replay::to_svg(runs));
}

}  // namespace baton::cli
