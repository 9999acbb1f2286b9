#include "gpu/lane.h"

#include <algorithm>

namespace baton::kv {

Lane::Hold::Hold(Lane& lane) : lane_(lane) {
  const std::scoped_lock lock(lane_.mutex_);
  lane_.queue_.push_back(this);
}

// It delegates, so that the destructor leaves the queue if `watch` throws.
Lane::Hold::Hold(Lane& lane, const Watch& watch) : Hold(lane) {
  wait_watching(lane_.mutex_, lane_.freed_, [this] { return is_next(); }, watch);
  note_progress();
}

Lane::Hold::~Hold() {
  const std::scoped_lock lock(lane_.mutex_);
  lane_.queue_.remove(this);
  lane_.freed_.notify_all();
}

void Lane::Hold::note_progress() {
  const std::scoped_lock lock(lane_.mutex_);
  stalls_at_ = Clock::now() + kStall;
}

bool Lane::Hold::is_next() const {
  return std::all_of(lane_.queue_.begin(), std::ranges::find(lane_.queue_, this),
                     [now = Clock::now()](const Hold* before) { return before->stalls_at_ < now; });
}

}  // namespace baton::kv
