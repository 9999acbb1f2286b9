#include "recovery.h"

#include <algorithm>

namespace baton::server {
namespace {

using routing::WorkerSet;

// An attempt that has come this far shows that the earlier failures were not the request's doing.
constexpr std::size_t kProofOfInnocence = 64;
constexpr std::ptrdiff_t kMostHarm = 2;
// A death adds 2, or 1 if the request had come far on that worker.
constexpr int kEnoughSuspicion = 4;
// Reports this close together are of one death.
constexpr auto kShortestRestart = std::chrono::seconds(5);
constexpr std::size_t kMostRecords = 65536;

// A worker that is full, or that never got the request, has come to no harm by it.
bool may_be_harm(const Setback& setback) {
  return setback.had_arrived && setback.kind != ErrorKind::unavailable;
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

bool Quarantine::note(std::uint64_t fingerprint, const Setback& setback, TimePoint now) {
  if (!setback.had_arrived || setback.kind != ErrorKind::unreachable) return false;
  const std::scoped_lock lock(mutex_);
  if (records_.size() == kMostRecords) records_.erase(records_.begin());
  Record& record = records_[fingerprint];
  if (record.ends <= now) record = {};
  const auto [death, is_first] = record.deaths.emplace(setback.reporter(), now);
  if (!is_first && now - std::exchange(death->second, now) < kShortestRestart) return false;

  record.ends = now + kTerm;
  const bool was_held = record.suspicion >= kEnoughSuspicion;
  record.suspicion += setback.tokens_gained >= kProofOfInnocence ? 1 : 2;
  return !was_held && record.suspicion >= kEnoughSuspicion;
}

bool Quarantine::holds(std::uint64_t fingerprint, TimePoint now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(fingerprint);
  return found != records_.end() && found->second.suspicion >= kEnoughSuspicion &&
         now < found->second.ends;
}

}  // namespace baton::server
