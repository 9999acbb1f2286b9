#include "baton/net/gate.h"

#include <tuple>
#include <utility>

namespace baton::net {

// Whoever waits has no room, so a newcomer that has room overtakes nobody of its own kind.
bool Gate::Pass::try_enter() {
  const std::scoped_lock lock(gate_.mutex_);
  Tenant& tenant = gate_.tenants_[tenant_.id];
  if (!gate_.has_room_for(*this, tenant)) return false;
  ++gate_.taken_;
  ++tenant.holders.at(is_bulk_ ? 1 : 0);
  return has_slot_ = true;
}

Task<bool> Gate::Pass::enter(TimePoint deadline, TimePoint came) {
  if (try_enter()) co_return true;
  {
    const std::scoped_lock lock(gate_.mutex_);
    Line& line = gate_.tenants_[tenant_.id].lines.at(is_bulk_ ? 1 : 0);
    place_ = line.emplace(came, this);
    ++gate_.waiting_;
    is_waiting_ = true;
    // A slot may have come free since we looked.
    gate_.admit_waiting();
  }
  if (!co_await changed_.wait_until(deadline)) give_up();
  // If it had left the line already, its slot is on the way.
  while (is_waiting_) co_await changed_.wait();
  co_return has_slot_;
}

void Gate::Pass::give_up() {
  const std::scoped_lock lock(gate_.mutex_);
  if (!place_) return;
  gate_.tenants_.at(tenant_.id).lines.at(is_bulk_ ? 1 : 0).erase(*place_);
  place_.reset();
  --gate_.waiting_;
  is_waiting_ = false;
  changed_.notify();
}

void Gate::Pass::leave() {
  if (!std::exchange(has_slot_, false)) return;
  const std::scoped_lock lock(gate_.mutex_);
  --gate_.taken_;
  --gate_.tenants_.at(tenant_.id).holders.at(is_bulk_ ? 1 : 0);
  gate_.admit_waiting();
}

bool Gate::has_room_for(const Pass& pass, const Tenant& tenant) const {
  if (taken_ < slots_.ceiling(pass.tenant_, tenant.held(), pass.is_bulk_)) return true;
  if (kind_ == Limit::hard) return false;
  if (pass.tenant_.fraction < 1) return slots_.is_within_share(pass.tenant_, tenant.held());
  // With one tenant only bulk claims are held back, and the others cannot starve those.
  return !pass.is_bulk_ || 2 * tenant.holders[1] < slots_.limit;
}

void Gate::admit_waiting() {
  while (waiting_ > 0) {
    Pass* next = nullptr;
    // Of tenants that hold equally many, as when there is one slot, the clock decides.
    std::tuple<double, std::pair<double, double>, std::size_t, bool> least;
    for (const auto& [id, tenant] : tenants_) {
      for (const Line& line : tenant.lines) {
        if (line.empty() || !has_room_for(*line.begin()->second, tenant)) continue;
        Pass& first = *line.begin()->second;
        const std::tuple rank(static_cast<double>(tenant.held()) / first.tenant_.weight,
                              clock_.turn_of(id), tenant.holders.at(first.is_bulk_ ? 1 : 0),
                              first.is_bulk_ == tenant.last_was_bulk);
        if (next != nullptr && rank >= least) continue;
        next = &first;
        least = rank;
      }
    }
    if (next == nullptr) return;
    Tenant& tenant = tenants_.at(next->tenant_.id);
    tenant.lines.at(next->is_bulk_ ? 1 : 0).erase(*next->place_);
    ++tenant.holders.at(next->is_bulk_ ? 1 : 0);
    tenant.last_was_bulk = next->is_bulk_;
    clock_.start(next->tenant_.id);
    clock_.charge(next->tenant_, 1);
    ++taken_;
    --waiting_;
    next->place_.reset();
    next->home_.post([next] {
      next->has_slot_ = true;
      next->is_waiting_ = false;
      next->changed_.notify();
    });
  }
}

void Gate::resize(FairLimit slots) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(slots_, slots).limit < slots.limit) admit_waiting();
}

bool Gate::is_within_share(const TenantShare& tenant) {
  const std::scoped_lock lock(mutex_);
  return slots_.is_within_share(tenant, tenants_[tenant.id].held());
}

std::size_t Gate::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiting_;
}

}  // namespace baton::net
