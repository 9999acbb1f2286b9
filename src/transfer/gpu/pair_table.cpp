#include "gpu/pair_table.h"

#include <algorithm>

namespace baton::kv {
namespace {

constexpr std::chrono::minutes kIdleLife{5};
constexpr std::chrono::seconds kIdleLifeWhenFull{10};

}  // namespace

PairTable::~PairTable() {
  evict(Clock::time_point::max());
}

void PairTable::evict(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    const int device = entry->first.device;
    const auto full = last_full_.find(device);
    const bool is_wanted = full != last_full_.end() && now - full->second < kIdleLifeWhenFull;
    if (entry->second.bookings > 0 ||
        now - entry->second.last_used < (is_wanted ? kIdleLifeWhenFull : kIdleLife)) {
      continue;
    }
    retired_.emplace_back(device, std::move(entry->second.pair));
    entries_.erase(entry);
  }
  auto retired = std::exchange(retired_, {});
  lock.unlock();
  for (auto& [device, pair] : retired) {
    const Device::Current current(Device::get(device), std::nothrow);
    pair.reset();
  }
}

PairTable::Booking::Booking(PairTable& table, const Key& key) : table_(table), key_(key) {
  const std::scoped_lock lock(table_.mutex_);
  const auto pairs = std::ranges::count(table_.entries_, key.device,
                                        [](const auto& entry) { return entry.first.device; });
  if (!table_.entries_.contains(key) && std::cmp_greater_equal(pairs, table_.max_pairs_)) {
    table_.last_full_[key.device] = Clock::now();
    throw TransferError("its GPU has " + std::to_string(pairs) +
                        " communicators already, which is max_pairs");
  }
  if (!table_.entries_.contains(key)) check_nccl_shared_memory();
  entry_ = &table_.entries_[key];
  ++entry_->bookings;
}

PairTable::Booking::~Booking() {
  const std::scoped_lock lock(table_.mutex_);
  entry_->last_used = Clock::now();
  if (--entry_->bookings == 0 && !entry_->pair) table_.entries_.erase(key_);
}

PairTable::Use::Use(const Booking& booking)
    : table_(booking.table_), device_(booking.key_.device), entry_(*booking.entry_) {
  const std::scoped_lock lock(table_.mutex_);
  entry_.queue.push_back(this);
}

// It delegates, so that the destructor leaves the queue if `watch` throws.
PairTable::Use::Use(const Booking& booking, const Watch& watch) : Use(booking) {
  const auto is_first = [this] { return entry_.queue.front() == this; };
  wait_watching(table_.mutex_, table_.use_ended_, is_first, watch);
}

void PairTable::Use::retire() const {
  if (!entry_.pair) return;
  entry_.pair->halt();
  const std::scoped_lock lock(table_.mutex_);
  table_.retired_.emplace_back(device_, std::move(entry_.pair));
}

PairTable::Use::~Use() {
  if (mid_burst) retire();
  const std::scoped_lock lock(table_.mutex_);
  entry_.queue.remove(this);
  table_.use_ended_.notify_all();
}

}  // namespace baton::kv
