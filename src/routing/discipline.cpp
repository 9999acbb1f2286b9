#include "discipline.h"

namespace baton::routing {

std::optional<Planner::Pick> Discipline::pick_target(Submission& submission, const Hits& hits,
                                                     TimePoint now) {
  auto pick = planner_.pick_prefill(submission.request, hits, submission.arrival, now,
                                    std::exchange(submission.is_fresh, false));
  if (pick) return std::move(*pick);
  outcomes.push_back({submission.id, std::unexpected(pick.error())});
  return std::nullopt;
}

void Discipline::send(const Submission& submission, const Hits& hits, Planner::Pick pick,
                      TimePoint now) {
  const RequestId id = submission.id;
  const Request& request = submission.request;
  const TargetId prefill = pick.target;
  auto completed = planner_.add_decode(request, hits, std::move(pick), now);
  if (!completed)
    return outcomes.push_back({id, fail(ErrorKind::unavailable, "no decode worker is up")});
  auto& [path, route] = *completed;
  ledger_.targets[prefill].last_chosen = ledger_.targets[path.decode].last_chosen =
      ++ledger_.decisions;
  planner_.chooser().note_sent(prefill, request);
  outcomes.push_back({id, ledger_.book(id, request, path, std::move(route), now)});
}

void Discipline::place(Submission submission, TimePoint now) {
  const Hits hits = planner_.look_up(submission.request, now);
  if (auto pick = pick_target(submission, hits, now)) send(submission, hits, std::move(*pick), now);
}

}  // namespace baton::routing
