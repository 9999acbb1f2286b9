#include "gpu/communicator.h"

#include <algorithm>
#include <cstring>

#include "checks.h"

namespace baton::kv {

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

void Communicator::connect(const std::string& id, const Watch& watch) {
  ncclUniqueId unique_id;
  require_within("the size of NCCL's id", id.size(), sizeof unique_id, sizeof unique_id);
  std::memcpy(&unique_id, id.data(), id.size());
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  if (max_blocks_ > 0) config.maxCTAs = static_cast<int>(std::min<std::uint64_t>(max_blocks_, 32));
  check(nccl().ncclCommInitRankConfig(&communicator_, 2, unique_id, role_ == Role::sender ? 0 : 1,
                                      &config),
        "connect");
  settle("connect", watch);
  running_ = true;
}

Communicator::~Communicator() {
  halt();
  if (communicator_ != nullptr) nccl().ncclCommAbort(communicator_);
}

void Communicator::post(Run bytes, const Event& done, const Watch& watch) {
  void* buffer = to_pointer(bytes.address);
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

// A revoke frees nothing, so unlike an abort it does not wait for other communicators' kernels.
void Communicator::halt() noexcept {
  if (!std::exchange(running_, false)) return;
  nccl().ncclCommRevoke(communicator_, NCCL_REVOKE_DEFAULT);
  const auto give_up_at = Clock::now() + std::chrono::seconds(5);
  while (state() == ncclInProgress || cuda().cuStreamQuery(stream_.get()) == CUDA_ERROR_NOT_READY) {
    if (Clock::now() > give_up_at) {
      nccl().ncclCommAbort(std::exchange(communicator_, nullptr));
      return stream_.drain();
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

ncclResult_t Communicator::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t asked = nccl().ncclCommGetAsyncError(communicator_, &state);
  return asked == ncclSuccess ? state : asked;
}

void Communicator::settle(const char* action, const Watch& watch) const {
  poll_until(
      [&] {
        const ncclResult_t now = state();
        check(now, action);
        return now == ncclSuccess;
      },
      watch);
}

}  // namespace baton::kv
