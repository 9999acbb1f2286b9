#pragma once

#include <map>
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
  bool had_arrived = false;       // so the request itself may be the cause
  std::size_t tokens_gained = 0;  // that the next attempt builds on

  routing::WorkerId reporter() const { return on_decode ? *decode_worker : first_worker; }
};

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

// Refuses for a while the requests under which workers keep dying. It knows a request by its body,
// so that its choices and its client's own retries count together. Safe to use from many threads.
class Quarantine {
 public:
  static constexpr auto kTerm = std::chrono::minutes(5);

  // Returns whether this has put the request in quarantine.
  bool note(std::uint64_t fingerprint, const Setback& setback, TimePoint now);
  bool holds(std::uint64_t fingerprint, TimePoint now) const;

 private:
  struct Record {
    std::map<routing::WorkerId, TimePoint> deaths;
    int suspicion = 0;
    TimePoint ends;
  };

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Record> records_;
};

}  // namespace baton::server
