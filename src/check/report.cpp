#include "baton/check/check.h"

namespace baton::check {
namespace {

using Row = std::vector<std::string>;

std::string write_table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      text += fmt::format("  {:{}}", row[column], column + 1 < row.size() ? widths[column] : 1);
    text += '\n';
  }
  return text;
}

Row row_of(const WorkerCheck& check) {
  const fleet::WorkerConfig& config = check.status.config;
  Row row{config.url(), std::string(to_string(config.role))};
  if (!check.status.is_up()) {
    row.emplace_back("no");
    return row;
  }
  const engines::WorkerFacts& facts = check.status.worker->facts;
  const std::size_t longest =
      std::min(facts.max_prompt_tokens.value_or(SIZE_MAX), *facts.context_tokens - 1);
  row.insert(row.end(),
             {"yes", fmt::format("{} {}", config.engine->traits.name, facts.version),
              std::to_string(facts.ranks), std::to_string(facts.layout.page_size),
              std::to_string(longest), check.events, check.prefix_cache, check.ids, check.salt});
  return row;
}

}  // namespace

std::string write_report(const ModelCheck& model) {
  std::string text = fmt::format("Model {}: {}\n", model.name, model.files);
  if (!model.workers.empty()) {
    std::vector<Row> rows{{"WORKER", "ROLE", "UP", "ENGINE", "RANKS", "BLOCK", "LONGEST PROMPT",
                           "EVENTS", "PREFIX CACHE", "IDS", "SALT"}};
    for (const WorkerCheck& worker : model.workers) rows.push_back(row_of(worker));
    text += write_table(rows);
  }
  if (!model.paths.empty()) {
    std::vector<Row> rows{{"SAMPLE REQUEST", "OUTCOME"}};
    for (const PathCheck& path : model.paths) rows.push_back({path.workers, path.outcome});
    text += write_table(rows);
  }
  if (!model.ways.empty()) {
    std::vector<Row> rows{{"WAY", "OPEN", "TO OPEN IT"}};
    for (const WayCheck& way : model.ways) {
      rows.push_back({std::string(to_string(way.way)), way.is_open ? "yes" : "no"});
      for (const std::string& advice : way.advice) {
        if (rows.back().size() > 2) rows.emplace_back(2);
        rows.back().push_back(advice);
      }
    }
    text += write_table(rows);
  }
  if (!model.problems.empty()) text += "\n  To change:\n";
  for (const std::string& problem : model.problems) text += fmt::format("  - {}\n", problem);
  return text + '\n';
}

}  // namespace baton::check
