#include "staging/slot_pool.h"

#include <algorithm>
#include <numeric>

namespace baton::kv {

// The caller holds the pool's mutex.
SlotPool::Lease::Lease(SlotPool& pool, std::uint64_t peer, std::size_t count)
    : pool_(pool),
      peer_(peer),
      indexes_(pool.free_.end() - static_cast<std::ptrdiff_t>(count), pool.free_.end()) {
  pool.free_.resize(pool.free_.size() - count);
  pool.held_[peer] += count;
}

SlotPool::Lease::~Lease() {
  if (indexes_.empty()) return;
  const std::scoped_lock lock(pool_.mutex_);
  pool_.free_.insert(pool_.free_.end(), indexes_.begin(), indexes_.end());
  pool_.held_[peer_] -= indexes_.size();
  if (pool_.held_[peer_] == 0) pool_.held_.erase(peer_);
  pool_.changed_.notify_all();
}

std::uint64_t SlotPool::bytes_for(std::size_t count, std::uint64_t slot_bytes) {
  constexpr std::uint64_t kSlotAlignment = 256;
  return count * ((slot_bytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment);
}

SlotPool::SlotPool(Run memory, std::size_t count)
    : memory_(memory), slot_bytes_(memory.bytes / count), free_(count) {
  std::iota(free_.begin(), free_.end(), 0);
}

SlotPool::Lease SlotPool::take(std::uint64_t peer, std::size_t count, const Watch& watch) {
  const Waiter waiter{peer, count};
  std::unique_lock lock(mutex_);
  queue_.push_back(&waiter);
  lock.unlock();
  std::optional<Lease> taken;
  const auto leave_queue = [&] {
    queue_.remove(&waiter);
    changed_.notify_all();
  };
  const auto try_now = [&] {
    if (!may_take(waiter)) return false;
    taken.emplace(Lease(*this, peer, count));
    leave_queue();
    return true;
  };
  try {
    wait_watching(mutex_, changed_, try_now, watch);
  } catch (...) {
    lock.lock();
    leave_queue();
    throw;
  }
  return std::move(*taken);  // NOLINT(bugprone-unchecked-optional-access): the wait has ended.
}

std::optional<SlotPool::Lease> SlotPool::try_take(std::uint64_t peer) {
  const std::scoped_lock lock(mutex_);
  if (!may_take({peer, 1})) return std::nullopt;
  return Lease(*this, peer, 1);
}

bool SlotPool::is_within_share(const Waiter& waiter) const {
  const auto held = held_.find(waiter.peer);
  return (held == held_.end() ? 0 : held->second) + waiter.count <= kMaxForOnePeer;
}

// It may pass only those of other peers that have their share already.
bool SlotPool::may_take(const Waiter& waiter) const {
  const auto goes_first = [&](const Waiter* earlier) {
    return earlier->peer == waiter.peer || is_within_share(*earlier);
  };
  return free_.size() >= waiter.count && is_within_share(waiter) &&
         std::none_of(queue_.begin(), std::ranges::find(queue_, &waiter), goes_first);
}

}  // namespace baton::kv
