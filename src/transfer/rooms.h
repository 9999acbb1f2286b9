#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "transfer_state.h"

namespace baton::kv {

// One shard's transfer on the sending side, which all shards of the decode group take part in.
struct Offer : TransferState {
  bool made = false;  // as opposed to only asked for
  Clock::time_point lease_end = Clock::time_point::max();
  std::uint64_t receivers = 0;
  std::set<std::uint64_t> claimed_by;
  std::uint64_t started = 0;
  std::uint64_t done = 0;

  // The caller holds the mutex. False if that shard has been here, or is not of this group.
  bool claim(const Shard& receiver);
};

// Where offers and their receivers meet, whichever comes first. A room that has ended stays for a
// while, so that a side that comes late learns the cause at once.
class Rooms {
 public:
  Rooms(Clock::duration lease, Clock::duration memory) : lease_(lease), memory_(memory) {}

  std::shared_ptr<Offer> enter(std::uint64_t room, std::uint64_t shard);
  // Returns a failed transfer if the shard has made an offer in this room already.
  std::shared_ptr<Offer> offer(const Pool& pool, const Manifest& manifest, OnChange on_change,
                               Clock::time_point now);
  void fail(std::uint64_t room, const std::string& reason, Clock::time_point now);
  void fail_all(const std::string& reason);
  void renew(std::uint64_t room, Clock::time_point now);
  // Fails the offers whose lease has run out, and forgets old rooms.
  void expire(Clock::time_point now);

  static std::string used_already(std::uint64_t room);

 private:
  using Room = std::map<std::uint64_t, std::shared_ptr<Offer>>;  // by shard

  struct Closed {
    std::uint64_t room;
    Clock::time_point forget_at;
  };

  // The caller holds the mutex.
  void close(std::uint64_t room, const std::string& reason, Clock::time_point now);

  Clock::duration lease_;
  Clock::duration memory_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Room> live_;
  std::unordered_map<std::uint64_t, std::string> reasons_;  // of the rooms that have ended
  std::deque<Closed> closed_;                               // oldest first
};

}  // namespace baton::kv
