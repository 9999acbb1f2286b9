#include "retry_rules.h"

namespace baton::dispatch {
namespace {

using routing::WorkerSet;

constexpr std::ptrdiff_t kMostHarm = 2;

// A worker that is full, or that never got the request, has come to no harm by it. Neither has a
// pair that fails others too. Deaths are for the Quarantine to count.
bool may_be_harm(const AttemptFailure& failure) {
  return failure.had_arrived && failure.kind != ErrorKind::unavailable && !failure.is_death() &&
         !failure.pair_is_in_doubt;
}

// The worker that reported the failure, with any partner but its last.
WorkerSet with_another_partner(std::span<const routing::WorkerSpec> workers, WorkerSet allowed,
                               const AttemptFailure& failure) {
  allowed.resize(workers.size(), true);
  const AttemptFailure::Leg& partner = *failure.partner();
  for (routing::WorkerId id = 0; id < workers.size(); ++id) {
    const bool is_new_partner = workers[id].role == partner.role && id != partner.worker;
    allowed[id] = allowed[id] && (is_new_partner || id == failure.legs[failure.reporter].worker);
  }
  return allowed;
}

// Which legs of each failed attempt are avoided.
enum class Avoid { all, reporter, all_but_reporter, all_but_last, last };

bool avoids(Avoid which, const AttemptFailure& failure, std::size_t leg) {
  using enum Avoid;
  if (which == all || failure.legs.size() == 1) return true;
  const bool by_report = which == reporter || which == all_but_reporter;
  const std::size_t named = by_report ? failure.reporter : failure.legs.size() - 1;
  return (leg == named) == (which == reporter || which == last);
}

}  // namespace

bool may_try_again(std::span<const AttemptFailure> failures, std::size_t attempts) {
  return http_status(failures.back().kind) >= 500 && failures.size() <= attempts &&
         std::ranges::count_if(failures, may_be_harm) < kMostHarm;
}

// The leg that reports a failure is not always the one at fault. So all workers of each failed
// attempt are avoided if that leaves a way, and else some of them.
std::optional<WorkerSet> other_workers(std::span<const AttemptFailure> failures,
                                       std::size_t attempts,
                                       std::span<const routing::WorkerSpec> workers,
                                       const WorkerSet& allowed) {
  // If every retry avoided both, nothing would ever tell the two apart.
  if (failures.size() == 1 && failures[0].pair_is_in_doubt && attempts > 1) {
    WorkerSet half = with_another_partner(workers, allowed, failures[0]);
    if (has_path(workers, half, routing::Liveness::up_only)) return half;
  }
  using enum Avoid;
  for (const Avoid which : {all, reporter, all_but_reporter, all_but_last, last}) {
    WorkerSet others = allowed;
    others.resize(workers.size(), true);
    for (const AttemptFailure& failure : failures) {
      for (std::size_t leg = 0; leg < failure.legs.size(); ++leg) {
        if (avoids(which, failure, leg)) others[failure.legs[leg].worker] = false;
      }
    }
    if (has_path(workers, others, routing::Liveness::up_only)) return others;
  }
  return std::nullopt;
}

}  // namespace baton::dispatch
