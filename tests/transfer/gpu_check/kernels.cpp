// Gather and scatter on the device, with and without NCCL's own kernel between them, and the copy
// from pool to pool.

#include "stages.h"

namespace baton::kv::test {
namespace {

constexpr std::uint64_t kSlotBytes = 16 << 20;

// Brings a frame from one slot to the other, on the stream.
using Relay = std::function<void(Run from, std::uint64_t to, const Stream&)>;

class Rig {
 public:
  void move(const Case& what, std::uint64_t max_blocks, const Relay& relay) {
    const Placement on_device{.devices = {0}, .share_copies = what.tokens > 1000};
    Group prefill(what.from, on_device);
    Group decode(what.to, on_device);
    const Prompt source = place(what.from, 1, what.tokens);
    const Prompt target = place(what.to, 1, what.tokens, what.first_token);
    prefill.write(source);
    const std::vector<BurstMove> bursts =
        plan_bursts(prefill, source, decode, target, kSlotBytes, max_blocks);
    for (const BurstMove& burst : bursts) {
      gatherer_.load(burst.gather);
      scatterer_.load(burst.scatter);
      for (std::size_t frame = 0; frame < burst.frames.size(); ++frame) {
        move_frame(burst, frame, relay);
      }
    }
    require_ok(decode.take(target), what.describe());

    for (const BurstMove& burst : bursts) {
      gatherer_.load(burst.from, burst.to);
      for (std::size_t frame = 0; frame < burst.frames.size(); ++frame) {
        gatherer_.start_copy(burst.from, burst.to, frame);
      }
      gatherer_.stream().wait();
    }
    require_ok(decode.take(target), "from pool to pool, " + what.describe());
  }

 private:
  void move_frame(const BurstMove& burst, std::size_t frame, const Relay& relay) {
    const kernels::Word16 stamp{++frames_, 0};
    const auto scatter = [&] {
      scatterer_.start(device_.scatter, burst.scatter, frame, received_.address(), stamp);
      scatterer_.stream().wait();
      return scatterer_.take_verdict();
    };
    if (scatter()) throw TransferError("a frame with an old stamp was scattered");
    gatherer_.start(device_.gather, burst.gather, frame, sent_.address(), stamp);
    relay({sent_.address(), burst.frames[frame].bytes}, received_.address(), gatherer_.stream());
    gatherer_.stream().wait();
    if (!scatter()) throw TransferError("a frame arrived without its stamp");
  }

  Device& device_ = Device::get(0);
  Device::Current current_{device_};
  Copier gatherer_{device_};
  Copier scatterer_{device_};
  DeviceBuffer sent_{device_, kSlotBytes};
  DeviceBuffer received_{device_, kSlotBytes};
  std::uint64_t frames_ = random_number();  // New memory may hold an earlier run's stamp.
};

// A rank may send to itself if the send and the receive share a group.
class OneRank {
 public:
  OneRank() {
    ncclUniqueId id;
    check(nccl().ncclGetUniqueId(&id), "make an id");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(nccl().ncclCommInitRankConfig(&communicator_, 1, id, 0, &config), "start");
  }
  OneRank(const OneRank&) = delete;
  OneRank& operator=(const OneRank&) = delete;
  ~OneRank() { nccl().ncclCommAbort(communicator_); }

  void relay(Run from, std::uint64_t to, CUstream stream) const {
    check(more_.ncclGroupStart(), "start a group");
    check(
        nccl().ncclSend(to_pointer(from.address), from.bytes, ncclUint8, 0, communicator_, stream),
        "send");
    check(nccl().ncclRecv(to_pointer(to), from.bytes, ncclUint8, 0, communicator_, stream),
          "receive");
    settle(more_.ncclGroupEnd(), "send to itself");
  }

 private:
  void settle(ncclResult_t state, const char* action) const {
    while (state == ncclInProgress) {
      check(nccl().ncclCommGetAsyncError(communicator_, &state), action);
    }
    check(state, action);
  }

  MoreNccl more_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

void check_kernels(Report& report) {
  const MoreCuda more;
  const Relay copy = [&](Run from, std::uint64_t to, const Stream& stream) {
    check(more.cuMemcpyDtoDAsync(to, from.address, from.bytes, stream.get()), "copy a frame");
  };
  Rig rig;
  std::vector<Case> cases = sweep(report.is_small() ? 3 : 60);
  if (!report.is_small()) {
    cases.push_back(reported_crash(4));
    // Its last pages lie past 4 GiB.
    cases.push_back({{"mla", 1, 1, 1, 64, 62'000}, {"mla", 1, 1, 1, 64, 62'000}, 20'000});
  }
  for (std::size_t index = 0; index < cases.size(); ++index) {
    rig.move(cases[index], index % 3 == 0 ? 6 : 0, copy);
  }
  report.text("cases with every byte in its place", std::to_string(cases.size()));
}

void check_self_send(Report& report) {
  Rig rig;
  const OneRank rank;
  const Case what = report.is_small() ? reported_crash(2, 1000) : reported_crash(2);
  rig.move(what, 0, [&](Run from, std::uint64_t to, const Stream& stream) {
    rank.relay(from, to, stream.get());
  });
  report.text("every byte is in its place", what.describe());
}

}  // namespace baton::kv::test
