#include "discipline.h"

namespace baton::routing {
namespace {

class CommonLine final : public Discipline {
 public:
  CommonLine(Planner& planner, std::size_t busy_tokens)
      : Discipline(planner), busy_tokens_(busy_tokens) {}

  void enter(Submission submission, TimePoint now) override {
    const Hits hits = planner_.look_up(submission.request, now);
    // The line is for prefill ranks.
    auto pick = planner_.pick_prefill(submission.request, hits, now, now, /*fresh=*/false);
    if (pick && ledger_.targets[pick->target].role == Role::decode)
      return send(submission, hits, std::move(*pick), now);

    const RequestId id = submission.id;
    const Request& request = waiting_.emplace(id, std::move(submission)).first->second.request;
    float credit = 0;
    for (const TargetId target : planner_.starters(request).value_or(std::span<const TargetId>()))
      credit = std::max(credit, hits.credits[target]);
    const double uncached = static_cast<double>(request.prompt->tokens()) - credit;
    const auto boost = static_cast<double>(1 + std::max<std::int64_t>(request.priority, 0));
    line_.add({.request = id,
               .key = uncached / boost,
               .new_tokens = uncached,
               .has_priority = request.priority > 0,
               .tenant = request.tenant});
  }

  std::optional<Submission> withdraw(RequestId id) override {
    auto entry = waiting_.extract(id);
    if (!entry) return std::nullopt;
    line_.remove(id, entry.mapped().request.tenant.id);
    return std::move(entry.mapped());
  }

  std::vector<Line::Place> places() const override { return line_.places(); }
  std::size_t size() const override { return waiting_.size(); }

  void release(TimePoint now, std::span<const TargetId> /*idled*/) override {
    const auto is_busy = [this](TargetId target) {
      return ledger_.targets[target].load.prefill_tokens > busy_tokens_;
    };
    while (!line_.empty()) {
      const Line::Place first = *line_.firsts()[0];
      const auto starters = planner_.starters(waiting_.at(first.request).request);
      if (starters && std::ranges::all_of(*starters, is_busy)) return;
      Submission submission = *withdraw(first.request);
      line_.charge(first);
      place(std::move(submission), now);
    }
  }

 private:
  std::size_t busy_tokens_;
  Line line_;
  std::unordered_map<RequestId, Submission> waiting_;
};

}  // namespace

std::unique_ptr<Discipline> make_common_line(Planner& planner, std::size_t busy_tokens) {
  return std::make_unique<CommonLine>(planner, busy_tokens);
}

}  // namespace baton::routing
