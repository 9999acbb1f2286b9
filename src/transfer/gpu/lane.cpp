#include "gpu/lane.h"

#include <algorithm>

namespace baton::kv {

Lane::Hold::Hold(Lane& lane) : lane_(lane) {
  const std::scoped_lock lock(lane_.mutex_);
  lane_.queue_.push_back(this);
}

// It delegates, so that the destructor leaves the queue if `watch` throws.
Lane::Hold::Hold(Lane& lane, const Watch& watch) : Hold(lane) {
  const Clock::time_point since = Clock::now();
  while (true) {
    std::unique_lock lock(lane_.mutex_);
    if (lane_.freed_.wait_for(lock, std::chrono::milliseconds(10), [this] { return is_next(); })) {
      break;
    }
    lock.unlock();
    watch(since);
  }
  note_progress();
}

Lane::Hold::~Hold() {
  const std::scoped_lock lock(lane_.mutex_);
  lane_.queue_.remove(this);
  lane_.freed_.notify_all();
}

void Lane::Hold::note_progress() {
  constexpr std::chrono::seconds kStall{2};
  const std::scoped_lock lock(lane_.mutex_);
  stalls_at_ = Clock::now() + kStall;
}

bool Lane::Hold::is_next() const {
  return std::all_of(lane_.queue_.begin(), std::ranges::find(lane_.queue_, this),
                     [now = Clock::now()](const Hold* before) { return before->stalls_at_ < now; });
}

}  // namespace baton::kv
