#include "gpu/communicator.h"

#include <algorithm>
#include <cstring>

#include "checks.h"

namespace baton::kv {
namespace {

ncclConfig_t make_config(std::uint64_t max_blocks) {
  // Each block has a channel with megabytes of buffers, and a network needs few.
  constexpr std::uint64_t kMaxChannels = 4;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  config.maxCTAs =
      static_cast<int>(max_blocks > 0 ? std::min(max_blocks, kMaxChannels) : kMaxChannels);
  // Left to NCCL, this follows each host's own network cards, and the two ranks may disagree.
  config.nChannelsPerNetPeer = std::min(config.maxCTAs, 2);
  return config;
}

}  // namespace

std::uint64_t Communicator::version() {
  int version = 0;
  check(nccl().ncclGetVersion(&version), "tell its version");
  return version;
}

std::string Communicator::make_id() {
  ncclUniqueId id;
  check(nccl().ncclGetUniqueId(&id), "listen for its peer");
  return {id.internal, sizeof id.internal};
}

void Communicator::warm_up() {
  ncclUniqueId id;
  check(nccl().ncclGetUniqueId(&id), "start");
  ncclConfig_t config = make_config(0);
  ncclComm_t alone = nullptr;
  ncclResult_t state = nccl().ncclCommInitRankConfig(&alone, 1, id, 0, &config);
  poll_until(
      [&] {
        return state != ncclInProgress ||
               nccl().ncclCommGetAsyncError(alone, &state) != ncclSuccess;
      },
      [](Clock::time_point) {});
  if (alone != nullptr) nccl().ncclCommAbort(alone);
  check(state, "start");
}

void Communicator::connect(const std::string& id, std::uint64_t max_blocks, Run buffers,
                           const Watch& watch) {
  ncclUniqueId unique_id;
  require_within("the size of NCCL's id", id.size(), sizeof unique_id, sizeof unique_id);
  std::memcpy(&unique_id, id.data(), id.size());
  ncclConfig_t config = make_config(max_blocks);
  mid_call_ = true;
  check(nccl().ncclCommInitRankConfig(&communicator_, 2, unique_id, role_ == Role::sender ? 0 : 1,
                                      &config),
        "connect");
  settle("connect", watch);
  running_ = true;
  void* registration = nullptr;  // It ends with the communicator.
  check(nccl().ncclCommRegister(communicator_, to_pointer(buffers.address), buffers.bytes,
                                &registration),
        "register our slots");
}

Communicator::~Communicator() {
  halt();
  if (communicator_ == nullptr) return;
  while (!mid_call_ && state() == ncclInProgress) {  // with the revoke
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  nccl().ncclCommAbort(communicator_);
}

void Communicator::post(Run bytes, const Event& done, const Watch& watch) {
  void* buffer = to_pointer(bytes.address);
  mid_call_ = true;
  check(role_ == Role::sender
            ? nccl().ncclSend(buffer, bytes.bytes, ncclUint8, 1, communicator_, stream_.get())
            : nccl().ncclRecv(buffer, bytes.bytes, ncclUint8, 0, communicator_, stream_.get()),
        "move a frame");
  // NCCL may launch from a thread of its own. An event recorded before that would overtake it.
  settle("move a frame", watch);
  done.record(stream_);
}

void Communicator::await(const Event& done, const Watch& watch) {
  poll_until(
      [&] {
        const bool passed = done.has_passed();
        check(state(), "move a frame");
        return passed;
      },
      watch);
}

// A revoke and an abort both stop our kernels at once, and then free memory, which waits for other
// communicators' kernels. So only our own stream is waited for. NCCL cannot revoke in mid-call.
void Communicator::halt() noexcept {
  if (!std::exchange(running_, false)) return;
  if (!mid_call_) nccl().ncclCommRevoke(communicator_, NCCL_REVOKE_DEFAULT);
  const auto give_up_at = Clock::now() + std::chrono::seconds(5);
  while (!mid_call_ && Clock::now() < give_up_at) {
    if (cuda().cuStreamQuery(stream_.get()) != CUDA_ERROR_NOT_READY) return;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  abort_apart();
  stream_.drain();
}

void Communicator::abort_apart() {
  const auto abort = [this, communicator = std::exchange(communicator_, nullptr)] {
    const Device::Current current(device_, std::nothrow);
    nccl().ncclCommAbort(communicator);
  };
  try {
    aborter_ = std::jthread(abort);
  } catch (const std::system_error&) {
    abort();
  }
}

ncclResult_t Communicator::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t asked = nccl().ncclCommGetAsyncError(communicator_, &state);
  return asked == ncclSuccess ? state : asked;
}

void Communicator::settle(const char* action, const Watch& watch) {
  poll_until(
      [&] {
        const ncclResult_t now = state();
        check(now, action);
        return now == ncclSuccess;
      },
      watch);
  mid_call_ = false;
}

}  // namespace baton::kv
