#pragma once

#include "supply.h"

namespace baton::routing {

// Prices each way to a target in seconds: this request's wait and prefill, the delay to those that
// it overtakes or pauses, and the harm to those that come later.
class Predictive final : public Chooser {
 public:
  explicit Predictive(const Settings& settings) : settings_(settings) {}

  std::unique_ptr<Discipline> make_discipline(Planner& planner) const override;
  bool allows_shortlists_and_copies() const override { return true; }
  Expecting expecting() const override { return Expecting::sent_or_waiting; }
  bool uses(Way /*way*/) const override { return true; }
  Ranking rank_prefill(const Question& question) override;
  Ranking rank_decode(const Question& question) override;

  // The request's place in a target's line.
  static Line::Place place_in_line(const Question& question, TargetId target, const Supply& supply,
                                   RequestId id);
  // Until the target would start it.
  static double wait(const Question& question, TargetId id, const Line::Place& place);
  // Whether only the work ahead of it holds it back.
  static bool may_go_early(const Ledger& ledger, TargetId id, const Line::Place& place);
  // The target's line must not be empty.
  static const Line::Place& next_to_leave(const Ledger& ledger, TargetId id, double now);
  // When a target has room for the request at the head of its line.
  static double release_time(const Ledger& ledger, TargetId id, const Line::Place& place);

 private:
  double pause_cost(const Question& question, TargetId id, double seconds) const;

  Settings settings_;
};

}  // namespace baton::routing
