#pragma once

#include "baton/transfer/memory.h"

#include "gpu/device.h"
#include "gpu/nccl_api.h"
#include "polling.h"

namespace baton::kv {

// A non-blocking NCCL communicator of two ranks, on which one sends and the other receives. One
// thread uses it at a time. After any TransferError it is good only for `halt` and destruction.
class Communicator {
 public:
  enum class Role { sender, receiver };

  static std::uint64_t version();
  // Starts a listener in this process. Each id is used once.
  static std::string make_id();
  // Makes and frees a communicator of one rank. The first one of a process loads NCCL's kernels,
  // which waits for the whole device.
  static void warm_up();

  Communicator(const Device& device, Role role) : device_(device), role_(role) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  // Frees memory, and so waits for every kernel on the device, even other communicators'.
  ~Communicator();

  Role role() const { return role_; }

  // NCCL's kernels take at most `max_blocks`, unless that is 0. Both ranks must give the same.
  // All that is posted lies in `buffers`, which NCCL then need not copy from or to.
  void connect(const std::string& id, std::uint64_t max_blocks, Run buffers, const Watch& watch);
  // Sends or receives `bytes`, and then records `done`. NCCL has no tags, so both ranks must post
  // the same sizes in the same order.
  void post(Run bytes, const Event& done, const Watch& watch);
  // Once this returns, the bytes have moved. An event alone does not tell that, since a stream runs
  // on when NCCL gives up.
  void await(const Event& done, const Watch& watch);

  // Stops what is in flight, without the help of the peer or of other communicators' peers.
  void halt() noexcept;

 private:
  ncclResult_t state() const;
  void settle(const char* action, const Watch& watch);
  void abort_apart();

  const Device& device_;
  Role role_;
  Stream stream_;
  ncclComm_t communicator_ = nullptr;
  bool running_ = false;  // connected, and not halted
  bool mid_call_ = false;
  std::jthread aborter_;  // last, so that it has ended before the stream goes
};

}  // namespace baton::kv
