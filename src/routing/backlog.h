#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "baton/routing/decision.h"

#include "prefill_model.h"

namespace baton::routing {

// Times are in seconds, on the clock that is passed in.
inline double clock_seconds(TimePoint time) {
  return to_seconds(time.time_since_epoch());
}

// The prefills that one rank has been sent and has not finished. It works through them in order,
// but the `tail` of each, such as its transfer, passes while the next one runs.
class Backlog {
 public:
  struct Estimate {
    double seconds = 0;  // on its own, with its tail
    double tail = 0;
  };

  // The time that some work took.
  struct Sample {
    PrefillWork work;
    double seconds = 0;
  };

  // Two prefills of which the second was sent so early that nothing kept them from overlapping.
  struct Pair {
    PrefillWork first;
    PrefillWork second;
    double seconds = 0;
  };

  struct Lesson {
    std::optional<Sample> sample;
    std::optional<Pair> pair;
    // It took far longer than planned, behind others that were taken to overlap.
    bool has_queued = false;
  };

  // When it could start another.
  double free_at() const { return free_at_; }
  std::size_t size() const { return running_.size(); }
  // Of those prefills together, each from its start.
  double seconds() const;
  // A rank that is overdue is taken to need the longer, the later it is.
  double wait(double now) const {
    const double overdue = running_.empty() ? 0 : now - free_at_ - last_tail_;
    return std::max({0.0, free_at_ - now, overdue / 2});
  }

  // When the one that it is working on should end. There must be one.
  double first_due() const;
  // How many it has shown that it can have at once, none waiting long for another.
  std::size_t proven_size() const { return proven_size_; }

  // `is_timed` is false if a prefill's time will hold something else too, such as a wait for
  // decode.
  void add(RequestId request, Estimate estimate, bool is_timed, double now);
  // For one whose end we will not see.
  void add_unseen(double seconds, double now) { free_at_ = std::max(free_at_, now) + seconds; }
  // For one of those whose whole reply came before its prefill was due to end.
  void end_unseen(double seconds_early) { free_at_ -= seconds_early; }
  Lesson complete(RequestId request, const PrefillWork& work, double now);
  // Its time has turned out to hold something else too.
  void mark_untimed(RequestId request);
  void abandon(RequestId request);

 private:
  struct Running {
    RequestId request;
    Estimate estimate;
    double sent;
    double due;
    std::size_t others;  // that were running when it was sent
    bool is_timed;
    bool overtaken = false;
  };

  struct Completed {
    Running running;
    PrefillWork work;
    double began;
    double ended;
    bool in_turn;
  };

  static std::optional<Pair> pair_of(const Completed& first, const Completed& second);

  double free_at_ = 0;
  double last_tail_ = 0;
  double computed_until_ = 0;  // when it ended the last one that we know of, less its tail
  std::vector<Running> running_;
  std::size_t sent_since_untimed_ = 0;
  std::size_t proven_size_ = 1;
  Completed last_{};
  Sample gathered_;
};

}  // namespace baton::routing
