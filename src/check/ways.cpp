#include "ways.h"

namespace baton::check {
namespace {

using routing::Way;

bool can_take(const fleet::Worker& worker, Way way) {
  return way == Way::decode ? worker.facts.computes_prompts : !worker.facts.fetch_endpoints.empty();
}

bool has_lender(const fleet::Worker& worker, std::span<const fleet::Worker* const> able) {
  return worker.facts.ranks > 1 || std::ranges::any_of(able, [&](const fleet::Worker* other) {
           return other != &worker && other->facts.layout == worker.facts.layout &&
                  other->facts.deterministic == worker.facts.deterministic;
         });
}

WayCheck check_workers(Way way, std::span<const WorkerCheck> workers) {
  WayCheck check{way};
  std::vector<const fleet::Worker*> able;
  for (const WorkerCheck& each : workers) {
    if (!each.status.is_up() || (way == Way::decode && each.status.config.role != Role::decode))
      continue;
    const fleet::Worker& worker = *each.status.worker;
    if (can_take(worker, way)) {
      able.push_back(&worker);
      continue;
    }
    const auto advice = worker.facts.advice.find(way);
    check.advice.push_back(fmt::format("{}: {}", worker.config.url(),
                                       advice == worker.facts.advice.end()
                                           ? "baton cannot do this with its engine"
                                           : advice->second));
  }
  check.is_open = std::ranges::any_of(able, [&](const fleet::Worker* worker) {
    return way == Way::decode || (worker->config.role != Role::decode && has_lender(*worker, able));
  });
  if (!check.is_open && check.advice.empty()) {
    check.advice.emplace_back(way == Way::decode ? "it needs a decode worker"
                                                 : "it needs two ranks with the same cache layout");
  }
  return check;
}

}  // namespace

std::vector<WayCheck> check_ways(const routing::Settings& settings,
                                 std::span<const WorkerCheck> workers) {
  std::vector checks{check_workers(Way::decode, workers), check_workers(Way::fetch, workers)};
  for (WayCheck& check : checks) {
    const auto close = [&](std::string advice) {
      check.is_open = false;
      check.advice.insert(check.advice.begin(), std::move(advice));
    };
    const bool on_decode = check.way == Way::decode;
    if (!(on_decode ? settings.prefill_on_decode : settings.fetch))
      close(fmt::format("set routing.{} to true", on_decode ? "prefill_on_decode" : "fetch"));
    if (settings.policy != routing::Policy::predictive &&
        !(on_decode && settings.dynamo.conditional))
      close("set routing.policy to predictive");
  }
  return checks;
}

}  // namespace baton::check
