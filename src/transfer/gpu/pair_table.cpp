#include "gpu/pair_table.h"

#include <algorithm>

namespace baton::kv {
namespace {

// Each costs its slots, and 50 to 100 MB of NCCL's own.
constexpr std::size_t kMaxPairs = 32;

}  // namespace

PairTable::~PairTable() {
  evict(Clock::time_point::max());
}

void PairTable::evict(Clock::time_point limit) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(!entry.second.queue.empty(), entry.second.last_used);
    });
    if (oldest == entries_.end() || !oldest->second.queue.empty()) break;
    if (oldest->second.last_used >= limit && entries_.size() <= kMaxPairs) break;
    retired_.emplace_back(oldest->first.device, std::move(oldest->second.pair));
    entries_.erase(oldest);
  }
  auto retired = std::exchange(retired_, {});
  lock.unlock();
  for (auto& [device, pair] : retired) {
    const Device::Current current(Device::get(device), std::nothrow);
    pair.reset();
  }
}

PairTable::Turn::Turn(PairTable& table, const Key& key) : table_(table), device_(key.device) {
  const std::scoped_lock lock(table_.mutex_);
  entry_ = &table_.entries_[key];
  entry_->queue.push_back(this);
}

// It delegates, so that the destructor leaves the queue if `watch` throws.
PairTable::Turn::Turn(PairTable& table, const Key& key, const Watch& watch) : Turn(table, key) {
  const auto is_first = [this] { return entry_->queue.front() == this; };
  wait_watching(table_.mutex_, table_.turn_ended_, is_first, watch);
}

void PairTable::Turn::retire() const {
  if (!entry_->pair) return;
  entry_->pair->halt();
  const std::scoped_lock lock(table_.mutex_);
  table_.retired_.emplace_back(device_, std::move(entry_->pair));
}

PairTable::Turn::~Turn() {
  if (mid_burst) retire();
  const std::scoped_lock lock(table_.mutex_);
  entry_->queue.remove(this);
  entry_->last_used = Clock::now();
  table_.turn_ended_.notify_all();
}

}  // namespace baton::kv
