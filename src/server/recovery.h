#pragma once

#include <mutex>
#include <unordered_map>

#include "baton/routing/decision.h"

namespace baton::server {

// How one attempt at a choice has failed.
struct Setback {
  ErrorKind kind = ErrorKind::upstream;
  routing::WorkerId first_worker = 0;  // prefill, or `both`
  std::optional<routing::WorkerId> decode_worker;
  bool on_decode = false;
  bool had_arrived = false;  // so the request itself may be the cause
  std::size_t tokens_gained = 0;
};

// Decides whether a choice that a worker has failed is tried again, and where.
class Recovery {
 public:
  enum class Verdict {
    try_again,
    give_up,
    quarantine,  // two workers have died under it
  };

  explicit Recovery(std::size_t attempts) : attempts_(attempts) {}

  Verdict judge(const Setback& setback);
  // Those of `allowed` among which every way through is one that has not failed yet. Nothing if no
  // such way is up.
  std::optional<routing::WorkerSet> other_workers(std::span<const routing::WorkerSpec> workers,
                                                  const routing::WorkerSet& allowed) const;

 private:
  std::size_t attempts_;
  std::vector<Setback> setbacks_;
};

// The requests that are refused for a while, since a client that retries would kill further
// workers. Safe to use from many threads.
class Quarantine {
 public:
  static constexpr auto kTerm = std::chrono::minutes(5);

  void add(std::uint64_t fingerprint, TimePoint now);
  bool holds(std::uint64_t fingerprint, TimePoint now) const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, TimePoint> ends_;
};

}  // namespace baton::server
