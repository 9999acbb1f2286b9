#pragma once

#include <condition_variable>
#include <list>
#include <map>

#include "gpu/pair.h"

namespace baton::kv {

// The pairs of one Sender or Receiver. Each costs a GPU the buffers of a communicator, so a GPU has
// a fixed number at most. Requests between the same two GPUs take turns at theirs.
class PairTable {
 public:
  struct Key {
    int device;
    std::uint64_t peer_epoch;  // so that a restarted peer is never reached through an old pair
    std::uint64_t peer_device;

    auto operator<=>(const Key&) const = default;
  };

  // Keeps a pair's place in the table, for one attempt.
  class Booking;
  // The sole use of a pair, for one burst.
  class Use;

  explicit PairTable(std::uint64_t max_pairs) : max_pairs_(max_pairs) {}
  PairTable(const PairTable&) = delete;
  PairTable& operator=(const PairTable&) = delete;
  ~PairTable();

  // Frees the pairs that were retired or have long been idle, sooner on a GPU that has had to turn
  // a peer away. That waits for the whole device, so no transfer's thread does it.
  void evict(Clock::time_point now);

 private:
  struct Entry {
    std::unique_ptr<Pair> pair;
    std::size_t bookings = 0;
    std::list<const Use*> queue;  // the first has the pair
    Clock::time_point last_used;
  };

  std::uint64_t max_pairs_;
  std::mutex mutex_;
  std::condition_variable use_ended_;
  std::map<Key, Entry> entries_;
  std::map<int, Clock::time_point> last_full_;                // by device
  std::list<std::pair<int, std::unique_ptr<Pair>>> retired_;  // with their devices
};

class PairTable::Booking {
 public:
  // Throws a TransferError if the GPU has no room for the pair.
  Booking(PairTable& table, const Key& key);
  Booking(const Booking&) = delete;
  Booking& operator=(const Booking&) = delete;
  ~Booking();

 private:
  friend Use;

  PairTable& table_;
  Key key_;
  Entry* entry_ = nullptr;
};

class PairTable::Use {
 public:
  // Waits for those who came before. The pair's device must be current for the use's life.
  Use(const Booking& booking, const Watch& watch);
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  // Retires the pair if a burst was left unfinished, since the two sides are then out of step.
  ~Use();

  // Null until the two GPUs have been connected.
  std::unique_ptr<Pair>& pair() const { return entry_.pair; }
  // Halts the pair, if there is one, and leaves it to `evict`.
  void retire() const;

  bool mid_burst = false;

 private:
  explicit Use(const Booking& booking);

  PairTable& table_;
  int device_;
  Entry& entry_;
};

}  // namespace baton::kv
