#include "gpu/communicator.h"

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

// It delegates, so that the destructor runs if a later step throws.
Communicator::Communicator(const std::string& id, Role role, const Watch& watch)
    : Communicator(role) {
  ncclUniqueId unique_id;
  require_within("the size of NCCL's id", id.size(), sizeof unique_id, sizeof unique_id);
  std::memcpy(&unique_id, id.data(), id.size());
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  check(nccl().ncclCommInitRankConfig(&communicator_, 2, unique_id, role == Role::sender ? 0 : 1,
                                      &config),
        "connect");
  settle("connect", watch);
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

// Aborting frees memory, which waits for other communicators' kernels. If those have lost their
// peer too, only a revoke can stop ours in time. NCCL refuses one after an error or amid a call.
void Communicator::halt() noexcept {
  if (communicator_ == nullptr || std::exchange(halted_, true)) return;
  const auto give_up_at = Clock::now() + std::chrono::seconds(5);
  ncclResult_t result = state();
  if (result == ncclSuccess) {
    result = nccl().ncclCommRevoke(communicator_, NCCL_REVOKE_DEFAULT);
    while (result == ncclInProgress && Clock::now() < give_up_at) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      result = state();
    }
  }
  if (result != ncclSuccess) nccl().ncclCommAbort(std::exchange(communicator_, nullptr));
  stream_.drain();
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
