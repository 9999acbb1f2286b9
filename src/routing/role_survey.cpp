#include "role_survey.h"

#include <algorithm>

namespace baton::routing {
namespace {

std::optional<std::size_t> mean_over_ranks(std::span<const WorkerSpec* const> workers,
                                           std::optional<std::size_t> WorkerSpec::* figure) {
  std::size_t sum = 0;
  std::size_t ranks = 0;
  for (const WorkerSpec* worker : workers) {
    if (!(worker->*figure)) continue;
    sum += worker->ranks * *(worker->*figure);
    ranks += worker->ranks;
  }
  return ranks > 0 ? std::optional(sum / ranks) : std::nullopt;
}

}  // namespace

RoleSurvey survey_role(std::span<const WorkerSpec> all, Role role) {
  std::vector<const WorkerSpec*> workers;
  std::size_t ranks = 0;
  for (const WorkerSpec& worker : all) {
    if (!worker.up || worker.role != role) continue;
    workers.push_back(&worker);
    ranks += worker.ranks;
  }
  if (workers.empty()) return {};
  return {.workers = workers.size(),
          .ranks = ranks,
          .capacity_tokens = mean_over_ranks(workers, &WorkerSpec::capacity_tokens),
          .max_running = mean_over_ranks(workers, &WorkerSpec::max_running),
          .computes_prompts = std::ranges::all_of(workers, &WorkerSpec::computes_prompts),
          .takes_handoffs = std::ranges::all_of(workers, &WorkerSpec::takes_handoffs),
          .shares_prefixes = std::ranges::all_of(workers, &WorkerSpec::shares_prefixes)};
}

}  // namespace baton::routing
