#include "blame.h"

namespace baton::server {

Setback Blame::note_failure(Setback setback, const Evidence& evidence) {
  const Evidence::Leg& reporter = setback.on_decode ? *evidence.decode : evidence.first;
  if (setback.kind == ErrorKind::unreachable && setback.had_arrived) workers_.push_back(reporter);
  if (setback.is_death() ||
      (setback.kind != ErrorKind::upstream && setback.kind != ErrorKind::timeout))
    return setback;

  // Until decode gives output, either worker can make the other fail or wait.
  const bool is_in_handoff = evidence.decode && !evidence.output_begun;
  const bool could_be_either =
      is_in_handoff && (!evidence.prompt_computed || evidence.has_other_decode);
  if (setback.kind == ErrorKind::timeout && evidence.shows_first_token && !could_be_either) {
    reporter.worker->note_failure(request_, reporter.last_heard);
  } else if (is_in_handoff) {
    setback.pair_is_in_doubt = evidence.first.worker->shares_doubt_with(*evidence.decode->worker);
    pairs_.push_back(evidence);
  } else {
    workers_.push_back(reporter);
  }
  return setback;
}

void Blame::note_route(const fleet::Vitals& first, const fleet::Vitals* decode) {
  std::erase_if(workers_, [&](const Evidence::Leg& leg) {
    return leg.worker.get() == &first || leg.worker.get() == decode;
  });
}

void Blame::note_success() {
  for (const auto& [worker, last_heard] : workers_) worker->note_failure(request_, last_heard);
  for (const Evidence& pair : pairs_) {
    pair.first.worker->note_failed_handoff(request_, *pair.decode->worker, pair.when);
    pair.decode->worker->note_failed_handoff(request_, *pair.first.worker, pair.when);
  }
}

}  // namespace baton::server
