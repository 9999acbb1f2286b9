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

// Values that live for as long as their pools.
template <class Value>
class PerPool {
 public:
  template <class Make>
  std::shared_ptr<Value> get(const Pool& pool, Make make) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(pool.identity());
    if (found != values_.end()) return found->second;
    return values_.emplace(pool.identity(), make()).first->second;
  }

  // Drops the values whose pools have gone, and visits the others while their pools cannot go.
  template <class Visit>
  void sweep(Visit visit) {
    std::unique_lock lock(mutex_);
    const auto all = values_;
    std::erase_if(values_, [](const auto& entry) { return entry.first.expired(); });
    lock.unlock();
    for (const auto& [identity, value] : all) {
      if (const auto pool = identity.lock()) visit(*value);
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::weak_ptr<const void>, std::shared_ptr<Value>, std::owner_less<>> values_;
};

}  // namespace baton::kv
