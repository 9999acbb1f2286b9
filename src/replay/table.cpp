#include "baton/replay/table.h"

#include <algorithm>

#include "baton/base/json_writer.h"

namespace baton::replay {
namespace {

using Row = std::vector<std::string>;

std::optional<double> dynamo_weight(const Scenario& scenario) {
  if (scenario.routing.policy != routing::Policy::dynamo) return std::nullopt;
  return scenario.routing.dynamo.weight;
}

Row to_row(const Run& run) {
  const Scenario& scenario = run.scenario;
  const Report& report = run.report;
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  const auto seconds = [&](double value) {
    return report.rejected < report.requests ? fmt::format("{:.3f}", value) : "-";
  };
  const auto weight = dynamo_weight(scenario);
  return {std::string(to_string(scenario.routing.policy)),
          weight ? fmt::format("{}", *weight) : "-",
          std::to_string(scenario.prefill_ranks),
          std::to_string(scenario.decode_ranks),
          fmt::format("{}", scenario.speed),
          fmt::format("{:.2f}", report.requests_per_second),
          std::to_string(report.requests),
          std::to_string(report.rejected),
          percent(report.hit_rate),
          percent(report.prefill_utilization),
          seconds(report.ttft.mean),
          seconds(report.ttft.p50),
          seconds(report.ttft.p90),
          seconds(report.ttft.p99),
          fmt::format("{:.4f}", report.token_gap.mean),
          std::to_string(report.ways[std::to_underlying(routing::Way::decode)]),
          std::to_string(report.ways[std::to_underlying(routing::Way::fetch)])};
}

// A role's count that goes back within this time of its last change has flapped.
constexpr double kFlapSeconds = 300;

struct Turns {
  std::size_t reversals = 0;
  std::size_t flaps = 0;
};

Turns count_turns(std::span<const Scaling::Change> changes) {
  Turns turns;
  for (const Role role : routing::kRoles) {
    std::optional<bool> rose;
    double since = 0;
    for (std::size_t i = 1; i < changes.size(); ++i) {
      if (changes[i].ranks[role] == changes[i - 1].ranks[role]) continue;
      const bool rises = changes[i].ranks[role] > changes[i - 1].ranks[role];
      if (rose == !rises) {
        ++turns.reversals;
        turns.flaps += changes[i].seconds - since < kFlapSeconds ? 1 : 0;
      }
      rose = rises;
      since = changes[i].seconds;
    }
  }
  return turns;
}

// The headings and values of the columns that only some flags bring.
std::vector<std::pair<std::string, std::string>> extra_columns(const Run& run) {
  std::vector<std::pair<std::string, std::string>> columns;
  if (run.scenario.both_ranks > 0)
    columns.emplace_back("both", std::to_string(run.scenario.both_ranks));
  if (run.shows_targets)
    columns.emplace_back("within", fmt::format("{:.1f}%", 100 * run.report.within_targets));
  if (const auto& scaling = run.report.scaling) {
    columns.emplace_back("rank_hours", fmt::format("{:.2f}", scaling->rank_hours));
    columns.emplace_back("changes", std::to_string(scaling->changes.size() - 1));
    columns.emplace_back("flaps", std::to_string(count_turns(scaling->changes).flaps));
  }
  return columns;
}

void write_scaling(JsonWriter& json, const Scaling& scaling) {
  const Turns turns = count_turns(scaling.changes);
  json.key("scaling")
      .begin_object()
      .field("rank_hours", scaling.rank_hours)
      .field("reversals", turns.reversals)
      .field("flaps", turns.flaps);
  json.key("fleets").begin_array();
  for (const auto& [seconds, ranks] : scaling.changes) {
    json.begin_object().field("time_s", seconds);
    for (const Role role : routing::kRoles) {
      if (ranks[role] > 0) json.field(to_string(role), ranks[role]);
    }
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace

std::string to_table(std::span<const Run> runs) {
  std::vector<Row> rows{{"policy", "weight", "prefill", "decode", "speed", "req/s", "requests",
                         "rejected", "hits", "busy", "mean_s", "p50_s", "p90_s", "p99_s", "gap_s",
                         "on_decode", "fetched"}};
  for (const Run& run : runs) {
    rows.push_back(to_row(run));
    for (auto& [heading, value] : extra_columns(run)) {
      if (rows[0].size() == rows.back().size()) rows[0].push_back(std::move(heading));
      rows.back().push_back(std::move(value));
    }
  }

  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:<{}}", row[0], widths[0]);
    for (std::size_t i = 1; i < row.size(); ++i)
      table += fmt::format("  {:>{}}", row[i], widths[i]);
    table += '\n';
  }
  return table;
}

std::string to_json_lines(std::span<const Run> runs) {
  std::string lines;
  for (const auto& [scenario, report, shows_targets] : runs) {
    JsonWriter json(lines);
    json.begin_object()
        .field("policy", to_string(scenario.routing.policy))
        .field_if_set("dynamo_weight", dynamo_weight(scenario))
        .field("prefill", scenario.prefill_ranks)
        .field("decode", scenario.decode_ranks)
        .field("speed", scenario.speed)
        .field("requests", report.requests)
        .field("rejected", report.rejected)
        .field("hit_rate", report.hit_rate)
        .field("prefill_utilization", report.prefill_utilization);
    json.key("ttft_s")
        .begin_object()
        .field("mean", report.ttft.mean)
        .field("p50", report.ttft.p50)
        .field("p90", report.ttft.p90)
        .field("p99", report.ttft.p99)
        .end_object();
    json.key("token_gap_s")
        .begin_object()
        .field("mean", report.token_gap.mean)
        .field("p99", report.token_gap.p99)
        .end_object();
    if (scenario.prefill_on_decode || scenario.fetch_seconds_per_token) {
      json.key("ways").begin_object();
      for (std::size_t way = 0; way < report.ways.size(); ++way)
        json.field(routing::kWayNames[way], report.ways[way]);
      json.end_object();
    }
    if (scenario.both_ranks > 0) json.field("both", scenario.both_ranks);
    if (shows_targets) {
      json.field("within_targets", report.within_targets)
          .field("meets_targets", report.within_targets >= Targets::kShare);
    }
    if (report.scaling) write_scaling(json, *report.scaling);
    json.end_object();
    lines += '\n';
  }
  return lines;
}

}  // namespace baton::replay
