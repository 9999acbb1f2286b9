#include "baton/fleet/vitals.h"

#include <algorithm>

#include "baton/base/low_memory.h"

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

void Vitals::note_failed_handoff(std::uint64_t request, const Vitals& partner, TimePoint when) {
  constexpr std::size_t kKept = 64;
  const std::scoped_lock lock(mutex_);
  if (failed_handoffs_.size() == kKept) failed_handoffs_.pop_front();
  failed_handoffs_.push_back({request, partner.weak_from_this(), when});
}

bool Vitals::is_cleared_of(const FailedHandoff& failure) const {
  return std::max(last_handoff_.load(), joined_.load()) > failure.when;
}

int Vitals::failed_handoffs() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::uint64_t> requests;
  for (const FailedHandoff& failure : failed_handoffs_) {
    const auto partner = failure.partner.lock();
    if (!is_cleared_of(failure) && partner && partner->last_handoff_.load() > failure.when)
      requests.insert(failure.request);
  }
  return static_cast<int>(requests.size());
}

bool Vitals::shares_doubt_with(const Vitals& partner) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(failed_handoffs_, [&](const FailedHandoff& failure) {
    return failure.partner.lock().get() == &partner && !is_cleared_of(failure) &&
           !partner.is_cleared_of(failure);
  });
}

void Vitals::note_contact(std::optional<std::size_t> rank, const std::string& contact) {
  const std::scoped_lock lock(mutex_);
  if (contact.empty()) {
    contacts_.erase(rank);
  } else {
    contacts_[rank] = contact;
  }
}

std::string Vitals::contact(std::optional<std::size_t> rank) const {
  const std::scoped_lock lock(mutex_);
  const auto found = contacts_.find(rank);
  return found == contacts_.end() ? "" : found->second;
}

std::shared_ptr<Vitals::PlaceAhead> Vitals::take_place_ahead(std::optional<std::size_t> rank,
                                                             int most) {
  const std::scoped_lock lock(mutex_);
  auto& taken = places_ahead_[rank];
  if (!taken) taken = std::make_shared<std::atomic<int>>(0);
  return *taken < most ? std::make_shared<PlaceAhead>(taken) : nullptr;
}

void Vitals::forgive(TimePoint now) {
  note_output(now);
  joined_ = now;
  gives_tickets_ = true;
  const std::scoped_lock lock(mutex_);
  contacts_.clear();
}

void Vitals::give_up_on_requests() {
  const WaitForMemory wait;
  const std::scoped_lock lock(mutex_);
  for (const Watch* watch : watches_) watch->home_.post(watch->on_lost_);
}

}  // namespace baton::fleet
