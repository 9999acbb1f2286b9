#pragma once

#include "policy.h"
#include "shared_heads.h"

namespace baton::routing {

// Chooses a request's targets and says why. It books nothing.
class Planner {
 public:
  Planner(const Settings& settings, Ledger& ledger, std::size_t workers);

  std::span<const WorkerSpec> specs() const { return specs_; }
  void set_spec(WorkerId worker, WorkerSpec spec);
  void set_settings(const Settings& settings);
  Chooser& chooser() { return *chooser_; }
  Ledger& ledger() { return ledger_; }

  // The targets that can start the request. They last until the next call.
  Result<std::span<const TargetId>> starters(const Request& request);

  struct Pick {
    TargetId target;
    Explanation explanation;
    std::size_t shared_tokens = 0;  // at the prompt's start, which many others have too
  };

  Hits look_up(const Request& request, Expecting expecting, TimePoint now);
  Hits look_up(const Request& request, TimePoint now) {
    return look_up(request, chooser_->expecting(), now);
  }
  // A request counts towards the copying of a shared prefix once, when it is `fresh`.
  Result<Pick> pick_prefill(const Request& request, const Hits& hits, TimePoint arrival,
                            TimePoint now, bool fresh);
  // Completes a pick. Nothing if no decode worker is left.
  std::optional<std::pair<Ledger::Path, Route>> add_decode(const Request& request, const Hits& hits,
                                                           Pick pick, TimePoint now);

 private:
  std::vector<TargetId> targets_of(std::span<const WorkerId> workers) const;
  bool fits_everywhere(const Request& request) const;
  std::span<const TargetId> partners_of(WorkerId prefill, const Request& request);
  std::span<const TargetId> shortlist(std::span<const TargetId> targets, const Hits& hits);
  std::vector<TargetId> local_targets(const Question& question) const;
  std::vector<TargetId> computing_decoders(const Request& request, double now) const;
  Pick pick_way(const Question& question, TargetId holder, std::size_t shared_tokens) const;

  Settings settings_;
  Ledger& ledger_;
  std::unique_ptr<Chooser> chooser_;
  std::vector<WorkerSpec> specs_;
  SharedHeads shared_heads_;

  // For the usual request, which any worker may serve and every worker can hold.
  struct Usual {
    std::size_t max_prompt_tokens = SIZE_MAX;
    std::size_t context_tokens = SIZE_MAX;
    std::vector<TargetId> starters;
    std::vector<std::size_t> layout_of;           // by worker, a number for its layout
    std::vector<std::vector<TargetId>> partners;  // by that number
    std::vector<TargetId> decoders;
    std::vector<TargetId> lenders;
    bool has_both_workers = false;
  };
  Usual usual_;
  std::vector<TargetId> starters_;
  std::vector<TargetId> partners_;
  std::vector<TargetId> shortlist_;
};

}  // namespace baton::routing
