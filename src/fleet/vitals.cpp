#include "baton/fleet/vitals.h"

#include <algorithm>

namespace baton::fleet {

Vitals::Watch::Watch(Vitals& vitals, std::function<void()> on_lost)
    : vitals_(vitals), on_lost_(std::move(on_lost)) {
  const std::scoped_lock lock(vitals_.mutex_);
  place_ = vitals_.watches_.insert(vitals_.watches_.end(), this);
}

Vitals::Watch::~Watch() {
  const std::scoped_lock lock(vitals_.mutex_);
  vitals_.watches_.erase(place_);
}

void Vitals::note_failure(std::uint64_t request, TimePoint since) {
  constexpr std::size_t kEnough = 16;
  if (last_output() > since) return;
  const std::scoped_lock lock(mutex_);
  if (failures() == 0) failed_requests_.clear();
  if (failed_requests_.size() < kEnough && failed_requests_.insert(request).second) ++failures_;
}

void Vitals::note_abandoned(std::uint64_t request, TimePoint since, TimePoint now,
                            Duration patience) {
  // An impatient client says nothing of the worker.
  if (last_output() > since || now - since < patience / 20) return;
  {
    const std::scoped_lock lock(mutex_);
    if (last_output() > waited_until_) waited_ = {};
    waited_ += now - std::clamp(waited_until_, since, now);
    waited_until_ = now;
    if (waited_ < patience) return;
  }
  note_failure(request, since);
}

void Vitals::give_up_on_requests() {
  const std::scoped_lock lock(mutex_);
  for (const Watch* watch : watches_) watch->home_.post(watch->on_lost_);
}

}  // namespace baton::fleet
