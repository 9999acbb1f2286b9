#pragma once

#include <condition_variable>
#include <list>
#include <map>

#include "gpu/pair.h"

namespace baton::kv {

// The pairs of one Sender or Receiver. Requests between the same two GPUs take turns at theirs.
class PairTable {
 public:
  struct Key {
    int device;
    std::uint64_t peer_epoch;  // so that a restarted peer is never reached through an old pair
    std::uint64_t peer_device;

    auto operator<=>(const Key&) const = default;
  };

  // The sole use of a pair, for one burst.
  class Turn;

  PairTable() = default;
  PairTable(const PairTable&) = delete;
  PairTable& operator=(const PairTable&) = delete;
  ~PairTable();

  // Frees the pairs that were retired or last used before `limit`, and the oldest beyond a fixed
  // number. That waits for the whole device, so no transfer's thread does it.
  void evict(Clock::time_point limit);

 private:
  struct Entry {
    std::unique_ptr<Pair> pair;
    std::list<const Turn*> queue;  // the first has the pair
    Clock::time_point last_used;
  };

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::map<Key, Entry> entries_;
  std::list<std::pair<int, std::unique_ptr<Pair>>> retired_;  // with their devices
};

class PairTable::Turn {
 public:
  // Waits for those who came before. The key's device must be current for the turn's life.
  Turn(PairTable& table, const Key& key, const Watch& watch);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  // Retires the pair if a burst was left unfinished, since the two sides are then out of step.
  ~Turn();

  // Null until the two GPUs have been connected.
  std::unique_ptr<Pair>& pair() const { return entry_->pair; }
  // Halts the pair, if there is one, and leaves it to `evict`.
  void retire() const;

  bool mid_burst = false;

 private:
  Turn(PairTable& table, const Key& key);

  PairTable& table_;
  int device_;
  Entry* entry_ = nullptr;
};

}  // namespace baton::kv
