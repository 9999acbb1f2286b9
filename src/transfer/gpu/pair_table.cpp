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
  while (true) {
    std::unique_lock lock(mutex_);
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(!entry.second.queue.empty(), entry.second.last_used);
    });
    if (oldest == entries_.end() || !oldest->second.queue.empty()) return;
    if (oldest->second.last_used >= limit && entries_.size() <= kMaxPairs) return;
    auto evicted = entries_.extract(oldest);
    lock.unlock();
    const Device::Current current(Device::get(evicted.key().device), std::nothrow);
    evicted.mapped().pair.reset();
  }
}

PairTable::Turn::Turn(PairTable& table, const Key& key) : table_(table) {
  const std::scoped_lock lock(table_.mutex_);
  entry_ = &table_.entries_[key];
  entry_->queue.push_back(this);
}

// It delegates, so that the destructor leaves the queue if `watch` throws.
PairTable::Turn::Turn(PairTable& table, const Key& key, const Watch& watch) : Turn(table, key) {
  const Clock::time_point since = Clock::now();
  const auto is_first = [this] { return entry_->queue.front() == this; };
  while (true) {
    std::unique_lock lock(table_.mutex_);
    if (table_.turn_ended_.wait_for(lock, std::chrono::milliseconds(10), is_first)) return;
    lock.unlock();
    watch(since);
  }
}

PairTable::Turn::~Turn() {
  if (mid_burst) entry_->pair.reset();
  const std::scoped_lock lock(table_.mutex_);
  entry_->queue.remove(this);
  entry_->last_used = Clock::now();
  table_.turn_ended_.notify_all();
}

}  // namespace baton::kv
