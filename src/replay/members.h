#pragma once

#include <deque>

#include "baton/replay/simulation.h"

namespace baton::replay {

// When each rank of a simulated fleet was ordered, came up and left. A rank keeps its id for good.
class Members {
 public:
  enum class State { starting, up, leaving };

  struct Member {
    Role role;
    TimePoint ordered;
    State state = State::starting;
    std::size_t requests = 0;       // that still need it
    std::optional<TimePoint> left;  // once it is leaving and has none
  };

  std::size_t add(Role role, TimePoint now);
  // False if it was removed while it started.
  bool come_up(std::size_t id);
  // Removes the newest of a role, as Kubernetes does, and returns its id.
  std::size_t remove(Role role, TimePoint now);
  void begin_request(std::size_t id) { ++members_[id].requests; }
  void end_request(std::size_t id, TimePoint now);

  const Member& operator[](std::size_t id) const { return members_[id]; }
  std::size_t size() const { return members_.size(); }
  const Counts& ordered() const { return ordered_; }
  // Up to `end`, with the time that ranks took to start and to finish their requests.
  routing::ByRole<double> rank_seconds(TimePoint end) const;

 private:
  std::deque<Member> members_;
  Counts ordered_;
};

}  // namespace baton::replay
