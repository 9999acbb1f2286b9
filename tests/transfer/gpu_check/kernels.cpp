// Gather and scatter on the device, with and without NCCL's own kernel between them.

#include <cstdio>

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
    for (const FrameMove& frame :
         plan_frames(prefill, source, decode, target, kSlotBytes, max_blocks)) {
      const kernels::Word16 stamp{++frames_, 0};
      if (scatter(frame, stamp)) throw TransferError("a frame with an old stamp was scattered");
      copier_.start(device_.gather, frame.gather, sent_.address(), stamp);
      copier_.stream().wait();
      relay({sent_.address(), frame.bytes}, received_.address(), copier_.stream());
      copier_.stream().wait();
      if (!scatter(frame, stamp)) throw TransferError("a frame arrived without its stamp");
    }
    require_ok(decode.take(target), what.describe());
  }

 private:
  bool scatter(const FrameMove& frame, kernels::Word16 stamp) {
    copier_.start(device_.scatter, frame.scatter, received_.address(), stamp);
    copier_.stream().wait();
    return copier_.found_stamp();
  }

  Device& device_ = Device::get(0);
  Device::Current current_{device_};
  Copier copier_{device_};
  DeviceBuffer sent_{device_, kSlotBytes};
  DeviceBuffer received_{device_, kSlotBytes};
  std::uint64_t frames_ = 0;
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

bool check_kernels(Scale scale) {
  const MoreCuda more;
  const Relay copy = [&](Run from, std::uint64_t to, const Stream& stream) {
    check(more.cuMemcpyDtoDAsync(to, from.address, from.bytes, stream.get()), "copy a frame");
  };
  Rig rig;
  std::vector<Case> cases = sweep(scale.small ? 3 : 60);
  if (!scale.small) {
    cases.push_back(reported_crash(4));
    // Its last pages lie past 4 GiB.
    cases.push_back({{"mla", 1, 1, 1, 64, 62'000}, {"mla", 1, 1, 1, 64, 62'000}, 20'000});
  }
  for (std::size_t index = 0; index < cases.size(); ++index) {
    rig.move(cases[index], index % 3 == 0 ? 6 : 0, copy);
  }
  std::printf("  %zu cases, every byte in its place\n", cases.size());
  return true;
}

bool check_self_send(Scale scale) {
  Rig rig;
  const OneRank rank;
  const Case what = scale.small ? reported_crash(2, 1000) : reported_crash(2);
  rig.move(what, 0, [&](Run from, std::uint64_t to, const Stream& stream) {
    rank.relay(from, to, stream.get());
  });
  std::printf("  %s\n", what.describe().c_str());
  return true;
}

}  // namespace baton::kv::test
