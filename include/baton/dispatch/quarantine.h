#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "baton/dispatch/attempt.h"

namespace baton::dispatch {

// An attempt that has come this far shows that the earlier failures were not the request's doing.
inline constexpr std::size_t kFarIntoReply = 64;

// Finds the request that kills workers, among all those that were on them.
//
// A request under which a worker dies is a suspect. Suspects are retried one at a time, each until
// it has got past the point at which the worker died. One under which a worker dies again at that
// point is refused for a while. A request is known by a fingerprint of its body, so that its
// choices and its client's own retries count together. Safe to use from many threads.
class Quarantine {
  // Tokens and time that the suspect had run for. The likeliest culprit has the least.
  using Place = std::tuple<std::size_t, Duration, std::uint64_t>;

 public:
  static constexpr auto kRefusalTime = std::chrono::minutes(5);

  // One attempt at a choice, from before its routing to its end.
  class Attempt {
   public:
    Attempt(Quarantine& quarantine, std::uint64_t fingerprint, TimePoint now)
        : quarantine_(quarantine), fingerprint_(fingerprint), came_(now), began_(now) {}
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt();

    // When to ask again, or nothing if it may be routed now. Fails if the request is refused.
    Result<std::optional<TimePoint>> ask_to_start(TimePoint now);
    // Other suspects are waiting for it.
    bool is_isolated() const { return is_isolated_; }

    void note_sent(TimePoint now);
    // `tokens` is all that this attempt has given.
    void note_output(std::size_t tokens);
    // Returns whether the request is refused from now on.
    bool note_failure(const AttemptFailure& failure, TimePoint now);

   private:
    void leave_line();

    Quarantine& quarantine_;
    std::uint64_t fingerprint_;
    TimePoint came_;
    TimePoint began_;
    std::optional<Place> place_;
    bool is_isolated_ = false;
    std::size_t tokens_to_pass_ = 0;
  };

  static Error refusal();

  bool holds(std::uint64_t fingerprint, TimePoint now) const;
  // The request has been served whole.
  void clear(std::uint64_t fingerprint);

 private:
  struct Record {
    int deaths = 0;
    int suspicion = 0;
    // Of the last death.
    TimePoint died;
    bool was_decoding = false;  // the worker had been handed the prompt's cache
    std::size_t tokens = 0;
    Duration ran_for{};
    bool needs_isolation = false;
    bool is_refused = false;
  };

  struct Isolation {
    const Attempt* attempt;
    std::uint64_t fingerprint;
    TimePoint ends;
  };

  // These need the mutex.
  Record* find(std::uint64_t fingerprint, TimePoint now);
  void pass_isolation();

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Record> records_;
  std::atomic<bool> has_records_ = false;  // spares the usual request the lock
  TimePoint last_death_;
  std::set<Place> line_;
  std::uint64_t arrivals_ = 0;
  std::optional<Isolation> isolation_;
};

}  // namespace baton::dispatch
