#include "staging/slot_pool.h"

#include <numeric>

namespace baton::kv {

// The caller holds the pool's mutex.
SlotPool::Lease::Lease(SlotPool& pool, std::size_t count)
    : pool_(pool),
      indexes_(pool.free_.end() - static_cast<std::ptrdiff_t>(count), pool.free_.end()) {
  pool.free_.resize(pool.free_.size() - count);
}

SlotPool::Lease::~Lease() {
  if (indexes_.empty()) return;
  const std::scoped_lock lock(pool_.mutex_);
  pool_.free_.insert(pool_.free_.end(), indexes_.begin(), indexes_.end());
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

SlotPool::Lease SlotPool::take(std::size_t count, const Watch& watch) {
  std::unique_lock lock(mutex_);
  const auto place = queue_.insert(queue_.end(), count);
  lock.unlock();
  const auto leave_queue = [&] {
    lock.lock();
    queue_.erase(place);
    changed_.notify_all();
  };
  try {
    // Nobody passes the first in the queue, so the slots stay free once this returns.
    wait_watching(
        mutex_, changed_, [&] { return place == queue_.begin() && free_.size() >= count; }, watch);
  } catch (...) {
    leave_queue();
    throw;
  }
  leave_queue();
  return {*this, count};
}

std::optional<SlotPool::Lease> SlotPool::try_take() {
  const std::scoped_lock lock(mutex_);
  if (!queue_.empty() || free_.empty()) return std::nullopt;
  return Lease(*this, 1);
}

}  // namespace baton::kv
