#pragma once

#include <optional>
#include <span>
#include <vector>

#include "baton/routing/decision.h"

namespace baton::server {

// How one attempt at a choice has failed.
struct Setback {
  routing::WorkerId reporter() const { return on_decode ? *decode_worker : first_worker; }
  // A worker was lost while it had the request.
  bool is_death() const { return had_arrived && (kind == ErrorKind::unreachable || has_frozen); }

  ErrorKind kind = ErrorKind::upstream;
  routing::WorkerId first_worker = 0;  // prefill, or `both`
  std::optional<routing::WorkerId> decode_worker;
  bool on_decode = false;
  bool had_arrived = false;       // so the request itself may be the cause
  bool has_frozen = false;        // the worker has stopped answering anyone
  bool pair_is_in_doubt = false;  // it has failed others, and either worker may be at fault
  std::size_t tokens_seen = 0;
  std::size_t tokens_gained = 0;  // that the next attempt builds on
};

// An attempt that has come this far shows that the earlier failures were not the request's doing.
inline constexpr std::size_t kProofOfInnocence = 64;

// Decides whether a choice that a worker has failed is tried again, and where.
class Recovery {
 public:
  explicit Recovery(std::size_t attempts) : attempts_(attempts) {}

  bool may_try_again(const Setback& setback);
  // Those of `allowed` among which every way through is one that has not failed yet. Nothing if no
  // such way is up.
  std::optional<routing::WorkerSet> other_workers(std::span<const routing::WorkerSpec> workers,
                                                  const routing::WorkerSet& allowed) const;

 private:
  std::size_t attempts_;
  std::vector<Setback> setbacks_;
};

}  // namespace baton::server
