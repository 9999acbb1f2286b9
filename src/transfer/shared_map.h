#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "baton/transfer/pool.h"

// Two ways in which the threads of an end share what is slow to make.
namespace baton::kv {

// Values that live for as long as someone uses them.
template <class Key, class Value>
class WeakMap {
 public:
  std::shared_ptr<Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.lock();
  }

  // Returns the key's value if there is one that `is_good`, and else puts `made` in its place.
  template <class IsGood>
  std::shared_ptr<Value> add(const Key& key, const std::shared_ptr<Value>& made, IsGood is_good) {
    std::shared_ptr<Value> known;  // If it is the last, it goes once the lock has.
    const std::scoped_lock lock(mutex_);
    std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
    known = values_[key].lock();
    if (known && is_good(*known)) return known;
    values_[key] = made;
    return made;
  }

  std::shared_ptr<Value> add(const Key& key, const std::shared_ptr<Value>& made) {
    return add(key, made, [](const Value&) { return true; });
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> values_;
};

// Values that live for as long as their pools, and the memory under them, do.
template <class Value>
class PerPool {
 public:
  template <class Make>
  std::shared_ptr<Value> get(const Pool& pool, Make make) {
    const std::uint64_t generation = pool.generation();
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[Pool::Weak(pool)];
    if (!entry.value || entry.generation != generation) entry = {generation, make()};
    return entry.value;
  }

  // Drops those that have lapsed, and visits the others while their pools cannot go.
  template <class Visit>
  void sweep(Visit visit) {
    std::unique_lock lock(mutex_);
    const auto all = entries_;
    lock.unlock();
    for (const auto& [weak, entry] : all) {
      const std::optional<Pool> pool = weak.lock();
      if (pool && entry.value && pool->generation() == entry.generation) {
        visit(*entry.value);
        continue;
      }
      const std::scoped_lock again(mutex_);
      if (entries_[weak].value == entry.value) entries_.erase(weak);
    }
  }

 private:
  struct Entry {
    std::uint64_t generation = 0;
    std::shared_ptr<Value> value;
  };

  std::mutex mutex_;
  std::map<Pool::Weak, Entry> entries_;
};

}  // namespace baton::kv
