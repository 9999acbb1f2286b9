#include "gpu/pair.h"

namespace baton::kv {
namespace {

constexpr std::uint64_t kSlotAlignment = 256;
constexpr std::chrono::seconds kOverdue{1};  // for a kernel that takes microseconds

// No two frames on one pair have the same, and a slot starts with zeroes, which is no serial.
kernels::Word16 stamp_of(const Burst& burst, const Frame& frame) {
  return {burst.route.id.serial, frame.rows.begin * kMaxPlanes + frame.first_slice};
}

}  // namespace

Pair::Pair(Device& device, const Options& options, Communicator::Role role)
    : device_(device),
      slot_bytes_((options.slot_bytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment),
      slots_(device, kSlots * slot_bytes_),
      copier_(device),
      communicator_(device, role) {}

void Pair::connect(const Join& join, std::uint64_t max_blocks, const Watch& watch) {
  number_ = join.communicator;
  communicator_.connect(join.nccl_id, max_blocks, watch);
  std::optional<Lane::Hold> lane;
  if (communicator_.role() == Communicator::Role::sender) lane.emplace(device_.sends, watch);
  // NCCL builds its channels in the first post, which therefore waits for the peer's. This one goes
  // without the device's lock, since two pairs of GPUs could otherwise wait for each other.
  communicator_.post({slot(0), slot_bytes_}, moved_[0], watch);
  communicator_.await(moved_[0], watch);
}

// A frame that is not gathered still travels. It has an old stamp, so it is not scattered.
void Pair::send(const Burst& burst) {
  Lane::Hold lane(device_.sends, burst.watch);
  const std::size_t count = burst.frames.size();
  for (std::size_t frame = 0; frame < count; ++frame) {
    if (frame >= kSlots) communicator_.await(moved_[frame % kSlots], burst.watch);
    copy(device_.gather, burst, frame);
    burst.route.link.send(Ready{burst.route.id});
    burst.route.link.receive_as<Go>(burst.route.id);
    post(burst, frame);
    lane.note_progress();
  }
  communicator_.await(moved_[(count - 1) % kSlots], burst.watch);
}

bool Pair::receive(const Burst& burst) {
  const std::size_t count = burst.frames.size();
  bool whole = true;
  std::size_t posted = 0;
  for (std::size_t frame = 0; frame < count; ++frame) {
    for (; posted < std::min(frame + kSlots, count); ++posted) {
      // A receive that waits spins on the GPU, and can hold up the kernels of other streams.
      burst.route.link.receive_as<Ready>(burst.route.id);
      burst.route.link.send(Go{burst.route.id});
      post(burst, posted);
    }
    communicator_.await(moved_[frame % kSlots], burst.watch);
    whole = whole && copy(device_.scatter, burst, frame) && copier_.take_verdict();
  }
  return whole;
}

std::uint64_t Pair::slot(std::size_t frame) const {
  return slots_.address() + frame % kSlots * slot_bytes_;
}

void Pair::post(const Burst& burst, std::size_t frame) {
  const std::scoped_lock lock(device_.nccl_launches);
  communicator_.post({slot(frame), burst.frames[frame].bytes}, moved_[frame % kSlots], burst.watch);
}

// Returns false if the transfer has ended. The pin is held until the kernel has finished.
bool Pair::copy(CUfunction kernel, const Burst& burst, std::size_t frame) {
  const Pin pin(burst.route.transfer, std::nothrow);
  if (!pin) return false;
  try {
    if (frame == 0) copier_.load(burst.launches);
    copier_.start(kernel, burst.launches, frame, slot(frame), stamp_of(burst, burst.frames[frame]));
    poll_until([this] { return copier_.stream().is_idle(); },
               [&](Clock::time_point since) {
                 burst.watch(since);
                 // The owner of an ended transfer is waiting for this pin, which is worth the pair.
                 if (Clock::now() - since > kOverdue) const Pin still_running(burst.route.transfer);
               });
  } catch (...) {
    // Streams can share a hardware queue, so the kernel may be stuck behind one of NCCL's.
    communicator_.halt();
    copier_.stream().drain();
    throw;
  }
  return true;
}

}  // namespace baton::kv
