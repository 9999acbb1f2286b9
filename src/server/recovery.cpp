#include "recovery.h"

#include <algorithm>

namespace baton::server {
namespace {

using routing::WorkerSet;

// An attempt that has come this far shows that the earlier failures were not the request's doing.
constexpr std::size_t kProofOfInnocence = 64;
constexpr std::ptrdiff_t kMostHarm = 2;
constexpr std::size_t kMostQuarantined = 4096;

// A worker that is full, or that never got the request, has come to no harm by it.
bool may_be_harm(const Setback& setback) {
  return setback.had_arrived && setback.kind != ErrorKind::unavailable;
}

bool is_death(const Setback& setback) {
  return setback.had_arrived && setback.kind == ErrorKind::unreachable;
}

}  // namespace

Recovery::Verdict Recovery::judge(const Setback& setback) {
  if (http_status(setback.kind) < 500) return Verdict::give_up;
  if (setback.tokens_gained >= kProofOfInnocence) setbacks_.clear();
  setbacks_.push_back(setback);
  if (std::ranges::count_if(setbacks_, is_death) >= kMostHarm) return Verdict::quarantine;
  const bool is_spent =
      setbacks_.size() > attempts_ || std::ranges::count_if(setbacks_, may_be_harm) >= kMostHarm;
  return is_spent ? Verdict::give_up : Verdict::try_again;
}

// The leg that reports a failure is not always the one at fault. So both workers are avoided if
// that leaves a way, and else those of one role, beginning with the role that reported it.
std::optional<WorkerSet> Recovery::other_workers(std::span<const routing::WorkerSpec> workers,
                                                 const WorkerSet& allowed) const {
  const bool on_decode = setbacks_.back().on_decode;
  for (const auto& [avoids_first, avoids_decode] :
       {std::pair(true, true), {!on_decode, on_decode}, {on_decode, !on_decode}}) {
    WorkerSet others = allowed.empty() ? WorkerSet(workers.size(), true) : allowed;
    for (const Setback& setback : setbacks_) {
      if (avoids_first || !setback.decode_worker) others[setback.first_worker] = false;
      if (avoids_decode && setback.decode_worker) others[*setback.decode_worker] = false;
    }
    if (has_path(workers, others, routing::Liveness::up_only)) return others;
  }
  return std::nullopt;
}

void Quarantine::add(std::uint64_t fingerprint, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(ends_, [&](const auto& entry) { return entry.second <= now; });
  if (ends_.size() < kMostQuarantined) ends_[fingerprint] = now + kTerm;
}

bool Quarantine::holds(std::uint64_t fingerprint, TimePoint now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = ends_.find(fingerprint);
  return found != ends_.end() && now < found->second;
}

}  // namespace baton::server
