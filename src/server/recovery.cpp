#include "recovery.h"

#include <algorithm>

namespace baton::server {
namespace {

using routing::WorkerSet;

constexpr std::ptrdiff_t kMostHarm = 2;

// A worker that is full, or that never got the request, has come to no harm by it. Neither has a
// pair that fails others too. Deaths are for the Quarantine to judge.
bool may_be_harm(const Setback& setback) {
  return setback.had_arrived && setback.kind != ErrorKind::unavailable && !setback.is_death() &&
         !setback.pair_is_in_doubt;
}

// The worker that reported the failure, with any partner but its last.
WorkerSet with_another_partner(std::span<const routing::WorkerSpec> workers, WorkerSet allowed,
                               const Setback& setback) {
  allowed.resize(workers.size(), true);
  const Role partners = setback.on_decode ? Role::prefill : Role::decode;
  for (routing::WorkerId id = 0; id < workers.size(); ++id) {
    const bool is_new_partner =
        workers[id].role == partners && id != setback.first_worker && id != setback.decode_worker;
    allowed[id] = allowed[id] && (is_new_partner || id == setback.reporter());
  }
  return allowed;
}

}  // namespace

bool Recovery::may_try_again(const Setback& setback) {
  if (http_status(setback.kind) < 500) return false;
  if (setback.tokens_gained >= kProofOfInnocence) setbacks_.clear();
  setbacks_.push_back(setback);
  return setbacks_.size() <= attempts_ && std::ranges::count_if(setbacks_, may_be_harm) < kMostHarm;
}

// The leg that reports a failure is not always the one at fault. So both workers of each failed
// pair are avoided if that leaves a way, and else one of them.
std::optional<WorkerSet> Recovery::other_workers(std::span<const routing::WorkerSpec> workers,
                                                 const WorkerSet& allowed) const {
  // If every retry avoided both, nothing would ever tell the two apart.
  if (setbacks_.size() == 1 && setbacks_[0].pair_is_in_doubt && attempts_ > 1) {
    WorkerSet trial = with_another_partner(workers, allowed, setbacks_[0]);
    if (has_path(workers, trial, routing::Liveness::up_only)) return trial;
  }
  enum class Avoid { both, reporter, its_partner, prefill, decode };
  using enum Avoid;
  for (const Avoid avoid : {both, reporter, its_partner, prefill, decode}) {
    WorkerSet others = allowed;
    others.resize(workers.size(), true);
    for (const Setback& setback : setbacks_) {
      const bool blames_decode =
          avoid == decode || avoid == (setback.on_decode ? reporter : its_partner);
      if (avoid == both || !blames_decode || !setback.decode_worker)
        others[setback.first_worker] = false;
      if (setback.decode_worker && (avoid == both || blames_decode))
        others[*setback.decode_worker] = false;
    }
    if (has_path(workers, others, routing::Liveness::up_only)) return others;
  }
  return std::nullopt;
}

}  // namespace baton::server
