#pragma once

#include <map>

#include "frame_job.h"
#include "frames.h"
#include "staging/slot_pool.h"
#include "transports/route.h"

// Rows that cannot travel from where they lie are gathered into frames in staging slots, and
// scattered from slots on the other side. An end's slots are fixed in number, whatever its peers.
//
// Whoever needs several things takes them in this order, so that nobody waits in a circle: the
// sender's host slots, its device slots, and then the receiver's host slots and device slots.
namespace baton::kv {

inline constexpr std::size_t kStagingSlots = 12;
// For each slot on a GPU: enough for two sides' tables, each with the most slices of a layout in
// frames of two sizes, and the most pages of a Data.
inline constexpr std::uint64_t kTableBytes = 2560 << 10;

// Some strips of a chunk, cut into frames.
struct Burst {
  Burst(Route& of, const PageList& own_pages, const Chunk& chunk, std::vector<Strip> staged);
  // All of its strips.
  Burst(Route& of, const PageList& own_pages, const Chunk& chunk);

  // No two frames have the same, whichever peers they are for.
  kernels::Word16 stamp(const Frame& frame) const;

  Route& route;
  PageList pages;
  std::size_t first_slice;
  std::vector<Strip> strips;
  std::vector<Frame> frames;
};

[[noreturn]] void throw_wrong_stamp();

// How long a peer may be silent while we hold a slot for it.
inline constexpr std::chrono::seconds kMaxSlotSilence{20};

// One, for a wait that ends with the transfer or the link.
inline SlotPool::Lease take_slot(SlotPool& slots, const Route& route) {
  return slots.take(route.peer_epoch, 1, route.queue_watch());
}

// The slots for the pools of one end that are on one GPU, or in host memory.
class Staging {
 public:
  virtual ~Staging() = default;

  // Those that a socket can reach.
  virtual SlotPool& host_slots() = 0;
  // Those in the same kind of memory as the pool.
  virtual SlotPool& near_slots() = 0;

  // With a slot of either kind. These have finished on return.
  virtual void gather(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) = 0;
  virtual void scatter(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) = 0;

  // For another library that needs the GPU's context.
  virtual void run_in_context(const std::function<void()>& work) { work(); }
  // Such as "0000:18:00.0", or nothing for the host.
  virtual std::string pci_address() const { return {}; }
};

std::unique_ptr<Staging> make_host_staging(const Options& options);
std::unique_ptr<Staging> make_device_staging(int device, const Options& options);

inline std::uint64_t staging_device_bytes(const Options& options) {
  const auto allocated = [](std::uint64_t bytes) {
    constexpr std::uint64_t kGpuPageBytes = 2 << 20;
    return (bytes + kGpuPageBytes - 1) / kGpuPageBytes * kGpuPageBytes;
  };
  return allocated(SlotPool::bytes_for(kStagingSlots, options.slot_bytes)) +
         kStagingSlots * allocated(kTableBytes);
}

// Those of one end, each made when it is first needed.
class Stagings {
 public:
  explicit Stagings(const Options& options) : options_(options) {}

  Staging& of(const Pool& pool);

 private:
  const Options& options_;
  std::mutex mutex_;
  std::map<std::optional<int>, std::unique_ptr<Staging>> made_;
};

}  // namespace baton::kv
