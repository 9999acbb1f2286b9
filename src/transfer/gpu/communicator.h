#pragma once

#include "baton/transfer/memory.h"

#include "gpu/device.h"
#include "gpu/nccl_api.h"
#include "gpu/polling.h"

namespace baton::kv {

// A non-blocking NCCL communicator of two ranks, on which one sends and the other receives. One
// thread uses it at a time. After any TransferError it is good only for `halt` and destruction.
class Communicator {
 public:
  enum class Role { sender, receiver };

  static std::uint64_t version();
  // Starts a listener in this process. Each id is used once.
  static std::string make_id();

  Communicator(const std::string& id, Role role, const Watch& watch);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // Sends or receives `bytes`, and then records `done`. NCCL has no tags, so both ranks must post
  // the same sizes in the same order.
  void post(Run bytes, const Event& done, const Watch& watch);
  // Once this returns, the bytes have moved. An event alone does not tell that, since a stream runs
  // on when NCCL gives up.
  void await(const Event& done, const Watch& watch);

  // Stops what is in flight, without the peer's help.
  void halt() noexcept;

 private:
  explicit Communicator(Role role) : role_(role) {}

  ncclResult_t state() const;
  void settle(const char* action, const Watch& watch) const;

  Role role_;
  Stream stream_;
  ncclComm_t communicator_ = nullptr;
  bool halted_ = false;
};

}  // namespace baton::kv
