#include "baton/limits/tenant_use.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace baton::limits {
namespace {

std::size_t sum_of(std::span<const Claim> claims, std::size_t Claim::* field) {
  std::size_t sum = 0;
  for (const Claim& claim : claims) sum += claim.*field;
  return sum;
}

// One router's part of `total`, in proportion to `field`. All routers' parts add up to `total`.
std::size_t part_by(std::size_t total, std::span<const Claim> claims, std::size_t position,
                    std::size_t Claim::* field) {
  if (total == 0) return 0;
  const auto up_to = [&](std::size_t count) {
    return std::llround(static_cast<double>(total) *
                        static_cast<double>(sum_of(claims.first(count), field)) /
                        static_cast<double>(sum_of(claims, field)));
  };
  return up_to(position + 1) - up_to(position);
}

std::size_t equal_part(std::size_t total, std::size_t routers, std::size_t position) {
  return total / routers + (position < total % routers ? 1 : 0);
}

// Slots go first to what runs, then to what waits, and the rest to all routers alike. Those that
// wait are served whole, since half of a request's slots are of no use to it. The router that runs
// the least comes first.
std::size_t fair_slots(std::size_t limit, std::span<const Claim> claims, std::size_t position) {
  const std::size_t running = std::min(limit, sum_of(claims, &Claim::running));
  const std::size_t waiting = std::min(limit - running, sum_of(claims, &Claim::waiting));
  const Claim& own = claims[position];
  std::size_t ahead = 0;
  for (std::size_t other = 0; other < claims.size(); ++other) {
    if (std::pair(claims[other].running, other) < std::pair(own.running, position))
      ahead += claims[other].waiting;
  }
  return part_by(running, claims, position, &Claim::running) +
         std::min(own.waiting, waiting - std::min(waiting, ahead)) +
         equal_part(limit - running - waiting, claims.size(), position);
}

double per_second(const Limits& limits) {
  return static_cast<double>(*limits.tokens_per_minute) / 60;
}

}  // namespace

TenantUse::Hold::~Hold() {
  const std::scoped_lock lock(use_.mutex_);
  use_.running_ -= size_;
  use_.waiting_ -= waiting_;
}

bool TenantUse::Hold::grow_to(std::size_t size, const Limits& limits) {
  if (size <= size_) return true;
  const std::scoped_lock lock(use_.mutex_);
  const std::size_t more = size - size_;
  // With nobody to ask for slots, a request that is alone may pass the router's share. Else one
  // with many choices could never run.
  const bool is_alone = !use_.granted_ && use_.running_ == size_;
  const bool fits = use_.running_ + more <= (is_alone ? limits.concurrency : use_.slots(limits));
  // Two requests that each kept a slot while they waited could keep each other out.
  if (!fits) use_.running_ -= std::exchange(size_, 0);
  use_.waiting_ -= waiting_;
  waiting_ = fits ? 0 : size;
  use_.waiting_ += waiting_;
  if (!fits) return false;
  use_.running_ += more;
  size_ = size;
  return true;
}

std::size_t TenantUse::slots(const Limits& limits) const {
  if (limits.concurrency == SIZE_MAX) return SIZE_MAX;
  return granted_ ? std::min(*granted_, limits.concurrency)
                  : equal_part(limits.concurrency, routers_, position_);
}

// Every router may be using tokens as fast as we are, so what we have not reported counts once for
// each. That keeps us to an equal part of what is left, and of the refill, until we hear more.
std::optional<Duration> TenantUse::take_tokens(std::size_t count, const Limits& limits,
                                               TimePoint now) {
  if (!limits.tokens_per_minute) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  refill(limits, now);
  const double left = static_cast<double>(*limits.tokens_per_minute) - owed_;
  const double feared = unreported_ * static_cast<double>(routers_);
  if (feared < left) {
    unreported_ += static_cast<double>(count);
    return std::nullopt;
  }
  const double excess = (granted_ ? unreported_ : feared) - left;
  return from_seconds(std::clamp(excess / per_second(limits), 0.0, 86400.0));
}

void TenantUse::add_tokens(double count, const Limits& limits, TimePoint now) {
  if (!limits.tokens_per_minute) return;
  const std::scoped_lock lock(mutex_);
  refill(limits, now);
  unreported_ += count;
}

void TenantUse::refill(const Limits& limits, TimePoint now) {
  const double earned = to_seconds(std::max(now, refilled_) - refilled_) * per_second(limits);
  refilled_ = std::max(now, refilled_);
  const double spare = std::max(0.0, earned - owed_);
  owed_ = std::max(0.0, owed_ - earned);
  // Neither time nor a refund saves up more than a minute's tokens.
  unreported_ = std::max(unreported_ - spare / static_cast<double>(routers_), -owed_);
}

bool TenantUse::is_shared() const {
  const std::scoped_lock lock(mutex_);
  return granted_ && (routers_ > 1 || *granted_ < wanted_);
}

TenantUse::Report TenantUse::report(const Limits& limits, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  Report report;
  if (limits.concurrency != SIZE_MAX)
    report.claim = {running_, waiting_, std::max({running_, slots(limits), wanted_})};
  if (limits.tokens_per_minute) {
    refill(limits, now);
    report.tokens = unreported_;
  }
  return report;
}

bool TenantUse::learn(const Report& sent, std::span<const Claim> claims, std::size_t position,
                      double owed, const Limits& limits, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const std::size_t kept = slots(limits);
  routers_ = claims.size();
  position_ = position;
  owed_ = owed;
  unreported_ -= sent.tokens;
  refilled_ = std::max(now, refilled_);
  if (limits.concurrency == SIZE_MAX) {
    granted_ = SIZE_MAX;
    return false;
  }

  // Slots are given up at once. More are used only once they were claimed, and the answer to that
  // claim shows that nobody else has them. Of two routers that claim the same, the later sees both.
  const std::size_t of_others = sum_of(claims, &Claim::slots) - claims[position].slots;
  const std::size_t unclaimed = limits.concurrency - std::min(limits.concurrency, of_others);
  wanted_ = fair_slots(limits.concurrency, claims, position);
  granted_ = std::min(wanted_, std::max(kept, std::min(sent.claim.slots, unclaimed)));
  return *granted_ != wanted_ ||
         (routers_ > 1 && (*granted_ != sent.claim.slots || sum_of(claims, &Claim::waiting) > 0));
}

void TenantUse::keep_to_own_share(std::size_t routers, std::size_t position) {
  const std::scoped_lock lock(mutex_);
  routers_ = routers;
  position_ = position;
  granted_.reset();
  wanted_ = 0;
}

}  // namespace baton::limits
