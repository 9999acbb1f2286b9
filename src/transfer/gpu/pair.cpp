#include "gpu/pair.h"

namespace baton::kv {
namespace {

constexpr std::chrono::seconds kOverdue{1};  // for a kernel that takes microseconds
// A kernel of NCCL's that waits can hold up the model, and even wait in a circle with the model's
// own collectives. So it gets far less time than a peer does otherwise.
constexpr std::chrono::seconds kMaxKernelWait{20};

}  // namespace

// What one burst holds while it moves.
struct Pair::Flow {
  const Burst& burst;
  const Launches& launches;
  const SlotPool::Lease& slots;
  Copier& copier;
  std::optional<Lane::Hold>& lane;
  Watch watch;

  std::uint64_t slot(std::size_t frame) const { return slots.address(frame % kSlots); }
};

Pair::Pair(DeviceStaging& staging, Communicator::Role role, std::uint64_t max_blocks)
    : staging_(staging), max_blocks_(max_blocks), communicator_(staging.device, role) {}

void Pair::connect(const Join& join, std::uint64_t nccl_blocks, const Watch& watch) {
  number_ = join.communicator;
  communicator_.connect(join.nccl_id, nccl_blocks, staging_.near_slots().memory(), watch);
}

bool Pair::move(const Burst& burst, std::uint64_t peer_order) {
  Link& link = burst.route.link;
  const Launches launches(burst.strips, burst.pages, burst.frames, max_blocks_);
  std::optional<Lane::Hold> lane;
  take_lanes(burst.route, peer_order, lane);
  SlotPool::Lease slots = staging_.near_slots().take(burst.route.peer_epoch, kSlots, link.watch());

  const Link::TimeLimit limit(link, kMaxKernelWait);
  const Flow flow{burst, launches, slots, staging_.copier_of(slots), lane, link.watch()};
  try {
    if (!has_channels_) build_channels(flow);
    return communicator_.role() == Communicator::Role::sender ? send(flow) : receive(flow);
  } catch (...) {
    halt();
    abandoned_slots_.emplace(std::move(slots));
    throw;
  }
}

// Each side says when it has its own. The second also says that it is still waiting, or the first
// would be taken for stalled and passed. Two ends of one process on one GPU have the same lane.
void Pair::take_lanes(Route& route, std::uint64_t peer_order,
                      std::optional<Lane::Hold>& lane) const {
  Link& link = route.link;
  Lane& own = staging_.device.lane;
  const auto await_peer = [&] {
    while (link.receive_as<Turn>(route.id).is_waiting) {
      if (lane) lane->note_progress();
    }
  };
  const bool sends = communicator_.role() == Communicator::Role::sender;
  if (own.order == peer_order ? sends : own.order < peer_order) {
    lane.emplace(own, link.watch());
    link.send(Turn{route.id});
    return await_peer();
  }
  await_peer();
  Clock::time_point told = Clock::now();
  const auto keep_alive = [&](Clock::time_point since) {
    link.watch()(since);
    if (Clock::now() - told < Lane::kStall / 4) return;
    link.send(Turn{route.id, true});
    told = Clock::now();
  };
  if (own.order != peer_order) lane.emplace(own, keep_alive);
  link.send(Turn{route.id});
}

// NCCL builds them in the first post, which therefore waits for the peer's. This one goes without
// the device's lock, since two pairs of GPUs could otherwise wait for each other.
void Pair::build_channels(const Flow& flow) {
  communicator_.post({flow.slot(0), flow.burst.route.slot_bytes}, moved_[0], flow.watch);
  communicator_.await(moved_[0], flow.watch);
  has_channels_ = true;
}

// Each frame is gathered and announced before the one before it is posted, so that its credit has
// come by its own turn. A frame that is not gathered has an old stamp, and so is not scattered.
bool Pair::send(const Flow& flow) {
  Route& route = flow.burst.route;
  const std::size_t count = flow.burst.frames.size();
  bool whole = true;
  std::size_t gathered = 0;
  for (std::size_t frame = 0; frame < count; ++frame) {
    for (; gathered < std::min(frame + kSlots - 1, count); ++gathered) {
      if (gathered >= kSlots) communicator_.await(moved_[gathered % kSlots], flow.watch);
      whole = whole && copy(staging_.device.gather, flow, gathered);
      route.link.send(Ready{route.id});
    }
    route.link.receive_as<Go>(route.id);
    post(flow, frame);
  }
  communicator_.await(moved_[(count - 1) % kSlots], flow.watch);
  return whole;
}

bool Pair::receive(const Flow& flow) {
  Route& route = flow.burst.route;
  const std::size_t count = flow.burst.frames.size();
  bool whole = true;
  std::size_t posted = 0;
  flow.copier.take_verdict();  // that a failed transfer may have left
  for (std::size_t frame = 0; frame < count; ++frame) {
    for (; posted < std::min(frame + kSlots, count); ++posted) {
      // A receive that waits spins on the GPU, and can hold up the kernels of other streams.
      route.link.receive_as<Ready>(route.id);
      route.link.send(Go{route.id});
      post(flow, posted);
    }
    communicator_.await(moved_[frame % kSlots], flow.watch);
    whole = whole && copy(staging_.device.scatter, flow, frame) && flow.copier.take_verdict();
  }
  return whole;
}

void Pair::post(const Flow& flow, std::size_t frame) {
  const std::scoped_lock lock(staging_.device.nccl_launches);
  communicator_.post({flow.slot(frame), flow.burst.frames[frame].bytes}, moved_[frame % kSlots],
                     flow.watch);
  if (flow.lane) flow.lane->note_progress();
}

// Returns false if the transfer has ended. The pin is held until the kernel has finished.
bool Pair::copy(CUfunction kernel, const Flow& flow, std::size_t frame) {
  TransferState& transfer = flow.burst.route.transfer;
  const Pin pin(transfer, std::nothrow);
  if (!pin) return false;
  try {
    if (frame == 0) flow.copier.load(flow.launches);
    flow.copier.start(kernel, flow.launches, frame, flow.slot(frame),
                      flow.burst.stamp(flow.burst.frames[frame]));
    poll_until([&] { return flow.copier.stream().is_idle(); },
               [&](Clock::time_point since) {
                 flow.watch(since);
                 // The owner of an ended transfer is waiting for this pin, which is worth the pair.
                 if (Clock::now() - since > kOverdue) const Pin still_running(transfer);
               });
  } catch (...) {
    // Streams can share a hardware queue, so the kernel may be stuck behind one of NCCL's.
    halt();
    flow.copier.stream().drain();
    throw;
  }
  return true;
}

}  // namespace baton::kv
