#pragma once

#include <array>

#include "gpu/communicator.h"
#include "gpu/copier.h"
#include "transports/route.h"

namespace baton::kv {

// The frames of one Data. Once they have begun, both sides post all of them even if the transfer
// ends, since NCCL can cancel nothing short of the communicator, which other requests need.
struct Burst {
  Route& route;
  std::vector<Frame> frames;
  Launches launches;
  Watch watch;
};

// Our half of what two GPUs need to move frames: a communicator, and staging slots that let one
// frame be copied while others travel. After any TransferError it must be halted.
class Pair {
 public:
  Pair(Device& device, const Options& options, Communicator::Role role);

  // The peer does the same meanwhile.
  void connect(const Join& join, std::uint64_t max_blocks, const Watch& watch);
  void halt() noexcept { communicator_.halt(); }

  // The name that both sides know it by, or 0 until it is connected.
  std::uint64_t number() const { return number_; }

  void send(const Burst& burst);
  // Returns whether every frame was scattered.
  bool receive(const Burst& burst);

 private:
  static constexpr std::size_t kSlots = 3;

  std::uint64_t slot(std::size_t frame) const;
  void post(const Burst& burst, std::size_t frame);
  bool copy(CUfunction kernel, const Burst& burst, std::size_t frame);

  Device& device_;
  std::uint64_t number_ = 0;
  std::uint64_t slot_bytes_;
  DeviceBuffer slots_;
  std::array<Event, kSlots> moved_;
  Copier copier_;
  Communicator communicator_;  // last, so that it has stopped before the slots are freed
};

}  // namespace baton::kv
