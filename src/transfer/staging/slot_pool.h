#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "baton/transfer/memory.h"

#include "polling.h"

namespace baton::kv {

// Equal slots that lie side by side, and that the transfers of one end take in the order in which
// they ask. The memory is its owner's.
class SlotPool {
 public:
  // So that a peer that stands still leaves slots for the others.
  static constexpr std::size_t kMaxForOnePeer = 3;

  // Some slots, for a scope.
  class Lease {
   public:
    Lease(Lease&&) noexcept = default;
    ~Lease();

    bool is_of(const SlotPool& pool) const { return &pool == &pool_; }
    std::size_t index(std::size_t nth = 0) const { return indexes_[nth]; }
    std::uint64_t address(std::size_t nth = 0) const {
      return pool_.memory_.address + index(nth) * pool_.slot_bytes_;
    }

   private:
    friend SlotPool;
    Lease(SlotPool& pool, std::uint64_t peer, std::size_t count);

    SlotPool& pool_;
    std::uint64_t peer_;
    std::vector<std::size_t> indexes_;
  };

  // The bytes that `count` slots need.
  static std::uint64_t bytes_for(std::size_t count, std::uint64_t slot_bytes);

  SlotPool(Run memory, std::size_t count);

  Run memory() const { return memory_; }
  // Takes all `count` at once, so that two who each want several cannot block each other.
  Lease take(std::uint64_t peer, std::size_t count, const Watch& watch);
  // One slot, unless that would mean waiting.
  std::optional<Lease> try_take(std::uint64_t peer);

 private:
  struct Waiter {
    std::uint64_t peer;
    std::size_t count;
  };

  // The caller holds the mutex.
  bool is_within_share(const Waiter& waiter) const;
  bool may_take(const Waiter& waiter) const;

  Run memory_;
  std::uint64_t slot_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::size_t> free_;  // the last to come back goes first, while it is in the cache
  std::map<std::uint64_t, std::size_t> held_;  // by peer
  std::list<const Waiter*> queue_;
};

}  // namespace baton::kv
