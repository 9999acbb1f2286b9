#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>

#include <cuda.h>

#include "address_space.h"

// A stand-in for CUDA's driver and for NCCL, for tests alone. It defers all work, runs it in a
// random legal order, and ends the process when its caller breaks a rule that a real GPU might let
// pass most of the time. Its speed means nothing.

// Returns whether it has finished, and is called again if not.
using Work = std::function<bool()>;

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUctx_st {
  int device;
};

struct CUstream_st {
  int device;
  std::uint64_t number;  // decides which hardware queue it shares
  std::deque<Work> queue;
  std::uint64_t finished = 0;
  bool awaits_nccl = false;  // which is about to launch on it from a thread of its own
};
// NOLINTEND(readability-identifier-naming)

namespace standin {

inline constexpr int kDevices = 8;

[[noreturn]] void violation(const std::string& rule);

inline void require(bool kept, const char* rule) {
  if (!kept) violation(rule);
}

// The device whose context is the calling thread's.
int current_device();
std::vector<CUcontext>& context_stack();
void require_no_capture();

// Everything in it is used under `mutex`.
class Machine {
 public:
  using Lock = std::unique_lock<std::mutex>;

  static Machine& get();

  // The bytes must lie in one allocation.
  std::byte* reach(std::uint64_t address, std::uint64_t bytes) {
    return memory.reach(address, bytes);
  }

  void enqueue(CUstream stream, Work work);
  // The same from NCCL's own thread, which has no context.
  void launch(CUstream stream, Work work);
  // For what runs beside the streams.
  void start(Work work);
  void wait_for(Lock& lock, CUstream stream);
  // Waits for all that has been queued on the current device, as freeing memory does.
  void wait_for_device(Lock& lock);

  // Finishes once all that is now queued on the device has.
  Work after_device(int device) const;

  bool chance(unsigned one_in) { return random() % one_in == 0; }

  std::mutex mutex;
  AddressSpace memory;
  std::set<CUstream> streams;
  std::int64_t live_objects = 0;  // but for allocations
  // The streams of a device share this many hardware queues, each of which runs its work in the
  // order of its launch. With 0 each stream has its own.
  std::uint64_t hardware_queues = 0;
  bool has_peer_access = true;
  std::array<std::int64_t, kDevices> nccl_bytes{};
  std::mt19937 random{1};

 private:
  Machine();
  [[noreturn]] void run();
  bool step();
  bool is_next_in_queue(CUstream stream);

  std::condition_variable changed_;
  std::list<Work> background_;
  std::map<int, std::list<CUstream>> launch_order_;  // by device, with an entry for each work
};

// Makes a call of the driver's, which needs a context.
template <class Call>
CUresult locked(Call call) {
  current_device();
  Machine::Lock lock(Machine::get().mutex);
  call(Machine::get(), lock);
  return CUDA_SUCCESS;
}

}  // namespace standin
