#include "members.h"

#include <algorithm>

namespace baton::replay {

std::size_t Members::add(Role role, TimePoint now) {
  members_.push_back({role, now});
  ++ordered_[role];
  return members_.size() - 1;
}

bool Members::come_up(std::size_t id) {
  if (members_[id].state != State::starting) return false;
  members_[id].state = State::up;
  return true;
}

std::size_t Members::remove(Role role, TimePoint now) {
  std::size_t id = members_.size() - 1;
  while (members_[id].role != role || members_[id].state == State::leaving) --id;
  --ordered_[role];
  members_[id].state = State::leaving;
  if (members_[id].requests == 0) members_[id].left = now;
  return id;
}

void Members::end_request(std::size_t id, TimePoint now) {
  Member& member = members_[id];
  if (--member.requests == 0 && member.state == State::leaving) member.left = now;
}

routing::ByRole<double> Members::rank_seconds(TimePoint end) const {
  routing::ByRole<double> seconds;
  for (const Member& member : members_) {
    const TimePoint until = std::min(member.left.value_or(end), end);
    seconds[member.role] += std::max(0.0, to_seconds(until - member.ordered));
  }
  return seconds;
}

}  // namespace baton::replay
