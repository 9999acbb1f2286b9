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

// The prefills that one rank has been sent and has not finished. It works through them in order.
class Backlog {
 public:
  // A stretch in which the rank was busy with just this work.
  struct Sample {
    PrefillWork work;
    double seconds = 0;
  };

  // When it should have nothing left to do.
  double free_at() const { return free_at_; }
  std::size_t size() const { return running_.size(); }
  // A rank that is overdue is taken to need the longer, the later it is.
  double wait(double now) const {
    return std::max(free_at_ - now, running_.empty() ? 0 : (now - free_at_) / 2);
  }

  // A prefill is not `timely` if its time will hold something else too, such as a wait for decode.
  void add(RequestId request, double seconds, bool timely, double now);
  // For one whose end we will not see.
  void add_unseen(double seconds, double now) { free_at_ = std::max(free_at_, now) + seconds; }
  // For one of those whose whole reply came before its prefill was due to end.
  void end_unseen(double seconds_early) { free_at_ -= seconds_early; }
  std::optional<Sample> complete(RequestId request, const PrefillWork& work, double now);
  void abandon(RequestId request);

 private:
  struct Running {
    RequestId request;
    double seconds;
    double sent;
    bool timely;
  };

  // What runs beside a prefill that is not timely cannot be timed either.
  void spoil_timing();

  double free_at_ = 0;
  std::vector<Running> running_;
  double last_completion_ = 0;
  Sample gathered_;
};

}  // namespace baton::routing
