#pragma once

#include <array>

#include "gpu/communicator.h"
#include "gpu/device_staging.h"

namespace baton::kv {

// Our half of what two GPUs need to move frames through NCCL. After any TransferError it is halted,
// and good only for destruction.
class Pair {
 public:
  Pair(DeviceStaging& staging, Communicator::Role role, std::uint64_t max_blocks);

  // The peer does the same meanwhile.
  void connect(const Join& join, std::uint64_t nccl_blocks, const Watch& watch);
  void halt() noexcept { communicator_.halt(); }

  // Whether anything has ever passed through it.
  bool has_channels() const { return has_channels_; }
  // The name that both sides know it by, or 0 until it is connected.
  std::uint64_t number() const { return number_; }

  // Sends or receives the frames. Once they have begun, both sides post all of them even if the
  // transfer ends, since NCCL can cancel nothing short of the communicator, which other requests
  // need. Returns whether every frame was gathered or scattered.
  bool move(const Burst& burst, std::uint64_t peer_order);

 private:
  // They let one frame be copied while others travel.
  static constexpr std::size_t kSlots = SlotPool::kMaxForOnePeer;

  struct Flow;

  void take_lanes(Route& route, std::uint64_t peer_order, std::optional<Lane::Hold>& lane) const;
  void build_channels(const Flow& flow);
  bool send(const Flow& flow);
  bool receive(const Flow& flow);
  void post(const Flow& flow, std::size_t frame);
  bool copy(CUfunction kernel, const Flow& flow, std::size_t frame);

  DeviceStaging& staging_;
  std::uint64_t max_blocks_;
  std::uint64_t number_ = 0;
  bool has_channels_ = false;
  std::array<Event, kSlots> moved_;
  // Those of a burst that failed. NCCL may write to them until the communicator has gone.
  std::optional<SlotPool::Lease> abandoned_slots_;
  Communicator communicator_;
};

}  // namespace baton::kv
