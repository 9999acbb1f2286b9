#include "baton/fleet/vitals.h"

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

void Vitals::give_up_on_requests() {
  const std::scoped_lock lock(mutex_);
  for (const Watch* watch : watches_) watch->home_.post(watch->on_lost_);
}

}  // namespace baton::fleet
