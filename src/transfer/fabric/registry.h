#pragma once

#include "fabric/nic.h"
#include "shared_map.h"
#include "staging/staging.h"

namespace baton::kv {

// One set of registrations of a pool and its staging slots.
struct Keys {
  std::vector<Registration> pages;  // none if the network card cannot reach the pool itself
  Registration slots;
};

// What one network card may do with one pool.
//
// A receiver registers once. A sender registers anew for each peer, and the keys stop working when
// that peer's last attempt ends. Registering gigabytes is slow, so some keys are made ahead.
class Registry {
 public:
  // Only slots are registered unless the pool's memory `stays` as it is between transfers. Throws a
  // TransferError if not even slots in host memory can be registered.
  Registry(std::shared_ptr<const Nic> nic, const Pool& pool, bool stays, Staging& staging,
           Link::Side side);

  bool is_in_place() const { return !extents_.empty(); }
  SlotPool& slots() const { return *slots_; }

  // For the receiver.
  const Keys& own_keys() const { return *spares_.front(); }
  // For the sender.
  std::shared_ptr<const Keys> grant(std::uint64_t peer_epoch);
  void make_spares();

 private:
  std::shared_ptr<const Keys> make_keys() const;

  std::shared_ptr<const Nic> nic_;
  Staging& staging_;
  Link::Side side_;
  std::optional<int> device_;  // of the extents and the slots
  std::vector<Run> extents_;
  SlotPool* slots_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Keys>> spares_;  // that no peer has been told
  WeakMap<std::uint64_t, const Keys> granted_;
};

}  // namespace baton::kv
