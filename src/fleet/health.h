#pragma once

#include <optional>
#include <string>

#include "baton/base/clock.h"
#include "baton/base/error.h"

namespace baton::fleet {

// Tells a busy worker from a dead or a stuck one, by its probes and by what requests see of it.
class Health {
 public:
  struct Probe {
    Result<> outcome;
    bool went_unanswered = false;  // as opposed to being refused
    bool gave_output = false;      // the worker did, while the probe ran
    int failed_requests = 0;       // since its last output
    int failed_handoffs = 0;       // with partners that work with others
  };

  struct Leave {
    std::string reason;
    bool is_silent = false;  // so the requests on it are lost too
  };

  // A stuck worker stays out for `first_rest`, and twice as long each time that it is stuck again.
  explicit Health(Duration first_rest) : first_rest_(first_rest) {}

  // For a worker in service.
  std::optional<Leave> judge(const Probe& probe, TimePoint now);
  // For one that is out.
  bool may_join(const Probe& probe, TimePoint now);

  int misses() const { return misses_; }
  // A refusal takes no time, so a death is confirmed at once.
  Duration next_probe_in() const { return std::chrono::milliseconds(was_refused_ ? 25 : 1000); }

  static constexpr int kResultsToLeave = 3;

 private:
  Duration first_rest_;
  int misses_ = 0;
  bool was_refused_ = false;
  int answers_to_join_ = 1;
  int times_stuck_ = 0;
  TimePoint joined_;
  TimePoint rests_until_;
};

}  // namespace baton::fleet
