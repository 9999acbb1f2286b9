// Frames in the kernels' format, gathered and scattered by the CPU.

#include <cstring>

#include "staging/staging.h"

namespace baton::kv {
namespace {

// Calls `visit` with each run of the frame's rows in the pool, and its place in the slot.
template <class Visit>
void for_each_frame_run(const Burst& burst, const Frame& frame, std::uint64_t slot, Visit visit) {
  const std::vector<Tile> tiles = cut_tiles(burst.pages, frame.rows, burst.pages.page_rows);
  std::uint64_t start = slot + kStampBytes;
  for (const Strip& strip : std::span(burst.strips).subspan(frame.first_slice, frame.slice_count)) {
    const Pin pin(burst.route.transfer);
    std::byte* packed = to_pointer(start);
    for (const Tile& tile : tiles) {
      for_each_run(Loops(strip, tile, false), [&](Run run) {
        visit(run, packed);
        packed += run.bytes;
      });
    }
    start += padded_bytes(strip, frame.rows.size());
  }
}

class HostStaging final : public Staging {
 public:
  explicit HostStaging(const Options& options)
      : memory_(Memory::allocate(SlotPool::bytes_for(kStagingSlots, options.slot_bytes))),
        slots_({memory_->address(), memory_->size()}, kStagingSlots) {}

  SlotPool& host_slots() override { return slots_; }
  SlotPool& near_slots() override { return slots_; }

  void gather(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) override {
    const kernels::Word16 stamp = burst.stamp(frame);
    std::memcpy(to_pointer(slot.address()), &stamp, sizeof stamp);
    for_each_frame_run(burst, frame, slot.address(), [](Run run, std::byte* packed) {
      std::memcpy(packed, to_pointer(run.address), run.bytes);
    });
  }

  void scatter(const Burst& burst, const Frame& frame, const SlotPool::Lease& slot) override {
    kernels::Word16 found{};
    std::memcpy(&found, to_pointer(slot.address()), sizeof found);
    const kernels::Word16 stamp = burst.stamp(frame);
    if (found.low != stamp.low || found.high != stamp.high) throw_wrong_stamp();
    for_each_frame_run(burst, frame, slot.address(), [](Run run, const std::byte* packed) {
      std::memcpy(to_pointer(run.address), packed, run.bytes);
    });
  }

 private:
  std::shared_ptr<Memory> memory_;
  SlotPool slots_;
};

}  // namespace

std::unique_ptr<Staging> make_host_staging(const Options& options) {
  return std::make_unique<HostStaging>(options);
}

}  // namespace baton::kv
