#include "baton/dispatch/blame.h"

namespace baton::dispatch {

bool Blame::note_failure(const AttemptFailure& failure,
                         std::span<const routing::WorkerSpec> workers) {
  const AttemptFailure::Leg& reporter = failure.legs[failure.reporter];
  if (failure.kind == ErrorKind::unreachable && failure.had_arrived) workers_.push_back(reporter);
  if (failure.is_death() ||
      (failure.kind != ErrorKind::upstream && failure.kind != ErrorKind::timeout))
    return false;

  // Until decode gives output, either worker can make the other fail or wait. Where the legs run in
  // turn, prefill may have failed with no help from decode.
  const AttemptFailure::Leg* partner = failure.partner();
  const bool is_in_handoff = partner != nullptr && partner->last_heard && !failure.output_begun;
  const bool has_other_decode = std::ranges::count_if(workers, [](const auto& worker) {
                                  return worker.up && worker.role == Role::decode;
                                }) > 1;
  const bool could_be_either = is_in_handoff && (!failure.prompt_computed || has_other_decode);
  if (failure.kind == ErrorKind::timeout && shows_first_token_ && !could_be_either) {
    reporter.vitals->note_failure(request_, *reporter.last_heard);
  } else if (is_in_handoff) {
    pairs_.push_back(failure);
    return reporter.vitals->shares_doubt_with(*partner->vitals);
  } else {
    workers_.push_back(reporter);
  }
  return false;
}

void Blame::note_plan(const Plan& plan) {
  for (const PlannedLeg& leg : plan) {
    std::erase_if(workers_,
                  [&](const auto& each) { return each.vitals == leg.target.worker->vitals; });
  }
}

void Blame::note_success() {
  for (const AttemptFailure::Leg& leg : workers_)
    leg.vitals->note_failure(request_, *leg.last_heard);
  for (const AttemptFailure& failure : pairs_) {
    fleet::Vitals& reporter = *failure.legs[failure.reporter].vitals;
    fleet::Vitals& partner = *failure.partner()->vitals;
    reporter.note_failed_handoff(request_, partner, failure.when);
    partner.note_failed_handoff(request_, reporter, failure.when);
  }
}

}  // namespace baton::dispatch
