#include "baton/fleet/roster.h"

#include <algorithm>
#include <ranges>

namespace baton::fleet {
namespace {

using engines::Mode;
using routing::Liveness;
using routing::WorkerSet;

constexpr std::size_t kMostSearchedKinds = 16;

struct Candidates {
  WorkerSet workers;
  std::optional<Error> refusal;  // the first worker's that is left out
};

Candidates select_in_mode(const Roster& roster, const engines::Job& job) {
  Candidates selection{WorkerSet(roster.workers.size(), true)};
  WorkerSet refusing(roster.kinds.size());
  for (std::size_t kind = 0; kind < roster.kinds.size(); ++kind) {
    auto refusal = roster.kinds[kind]->why_not(job);
    refusing[kind] = refusal.has_value();
    if (!selection.refusal) selection.refusal = std::move(refusal);
  }
  for (std::size_t i = 0; selection.refusal && i < roster.workers.size(); ++i)
    selection.workers[i] = !refusing[roster.kind_of[i]];
  return selection;
}

std::optional<std::size_t> count_running(std::span<const routing::WorkerSpec> specs) {
  std::size_t sum = 0;
  for (const routing::WorkerSpec& spec : specs) {
    if (!spec.up || spec.role == Role::prefill) continue;
    if (!spec.max_running) return std::nullopt;
    sum += spec.ranks * *spec.max_running;
  }
  return sum > 0 ? std::optional(sum) : std::nullopt;
}

}  // namespace

Roster::Roster(std::vector<std::shared_ptr<const Worker>> known,
               std::span<const routing::WorkerSpec> all)
    : workers(std::move(known)),
      specs(all.begin(), all.end()),
      ready(routing::has_path(specs, {}, Liveness::up_only)),
      max_running(count_running(specs)) {
  for (const routing::WorkerSpec& spec : specs) {
    context_tokens = std::max(context_tokens, spec.context_tokens);
    if (spec.up && spec.block_size && std::ranges::count(block_sizes, *spec.block_size) == 0)
      block_sizes.push_back(*spec.block_size);
  }
  for (const auto& worker : workers) {
    for (const engines::LoraAdapter& adapter : worker->facts.adapters)
      adapters.insert(adapter.name);
    // Where workers all differ, as in their adapters, a search among all kinds would be quadratic.
    const auto searched = std::span(kinds).first(std::min(kinds.size(), kMostSearchedKinds));
    const auto kind = std::ranges::find_if(
        searched, [&](const Worker* first) { return first->refuses_as(*worker); });
    kind_of.push_back(kind != searched.end() ? kind - searched.begin() : kinds.size());
    if (kind_of.back() == kinds.size()) kinds.push_back(worker.get());
  }
}

Result<Roster::Selection> Roster::select(const engines::Job& job) const {
  Candidates found = select_in_mode(*this, job);
  if (!found.refusal || !ready || has_path(specs, found.workers, Liveness::up_only))
    return Selection{std::move(found.workers)};

  // Routing tells the client when the workers that would do are down.
  bool some_are_down = has_path(specs, found.workers, Liveness::up_or_down);
  std::optional<std::string> cause;
  if (job.mode == Mode::tokens && !job.pooling) {
    engines::Job passed = job;
    passed.mode = Mode::passthrough;
    cause = passed.passthrough_cause = found.refusal->param;
    found = select_in_mode(*this, passed);
    some_are_down = some_are_down || has_path(specs, found.workers, Liveness::up_or_down);
  }
  if (some_are_down || !found.refusal) return Selection{std::move(found.workers), std::move(cause)};
  return std::unexpected(std::move(*found.refusal));
}

void Roster::prefer_deterministic(WorkerSet& selected) const {
  WorkerSet deterministic = selected;
  for (std::size_t i = 0; i < workers.size(); ++i)
    deterministic[i] = selected[i] && workers[i]->facts.deterministic;
  if (has_path(specs, deterministic, Liveness::up_or_down)) selected = std::move(deterministic);
}

bool Roster::all_have(engines::Feature feature) const {
  return std::ranges::none_of(
      kinds, [&](const Worker* worker) { return worker->facts.lacks.contains(feature); });
}

bool Roster::all_lack(engines::Feature feature) const {
  // Nothing is known of a worker that has left.
  auto members = kinds | std::views::filter([](const Worker* worker) {
                   return worker->standing == Standing::member;
                 });
  return !members.empty() && std::ranges::all_of(members, [&](const Worker* worker) {
    return worker->facts.lacks.contains(feature);
  });
}

engines::IdUse Roster::id_use(const engines::Job& job, const WorkerSet& selected) const {
  engines::IdUse least = engines::IdUse::always;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (selected[i] && workers[i]->standing == Standing::member)
      least = std::min(least, workers[i]->config.engine->id_use(job, workers[i]->facts));
  }
  return least;
}

}  // namespace baton::fleet
