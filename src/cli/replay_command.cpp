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

// Runs share nothing but the trace, so the results do not depend on the number of cores.
std::vector<replay::Run> run_on_all_cores(const replay::Trace& trace,
                                          std::span<const replay::Scenario> scenarios) {
  std::vector<replay::Run> runs(scenarios.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < runs.size(); i = next++) {
      runs[i] = {scenarios[i], replay::simulate(trace, scenarios[i])};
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
  if (sweep.policies.empty()) sweep.policies = parse_policies(comma_list(routing::kPolicyNames));
  if (options.svg && sweep.speeds.size() == 1)
    sweep.speeds = replay::speeds_around(sweep.speeds[0]);
  const std::vector<replay::Scenario> scenarios = sweep.scenarios();
  const std::size_t lines = scenarios.size() / sweep.speeds.size();
  if (options.svg && lines > replay::kMaxChartLines) {
    throw_invalid("--svg draws at most {} lines, and these policies and fleets make {}",
                  replay::kMaxChartLines, lines);
  }

  const replay::Trace trace = value_or_throw(replay::Trace::load(options.trace));
  if (trace.left_out > 0) log::info("prompts left out for their length: {}", trace.left_out);
  std::ofstream svg;
  if (options.svg) {
    // A wrong path should not cost the runs.
    svg.open(*options.svg);
    write(svg, *options.svg, "");
  }

  const std::vector<replay::Run> runs = run_on_all_cores(trace, scenarios);
  write(std::cout, "the results",
        options.json ? replay::to_json_lines(runs) : replay::to_table(runs));
  if (options.svg) write(svg, *options.svg, replay::to_svg(runs));
}

}  // namespace baton::cli
