#pragma once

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
  std::deque<Work> queue;
  std::uint64_t finished = 0;
  bool awaits_nccl = false;  // which is about to launch on it from a thread of its own
};
// NOLINTEND(readability-identifier-naming)

namespace standin {

[[noreturn]] void violation(const std::string& rule);

inline void require(bool kept, const char* rule) {
  if (!kept) violation(rule);
}

// The device whose context is the calling thread's.
int current_device();
std::vector<CUcontext>& context_stack();

// Everything in it is used under `mutex`.
class Machine {
 public:
  using Lock = std::unique_lock<std::mutex>;

  static Machine& get();

  // The host cannot follow a device address.
  std::uint64_t allocate(std::uint64_t bytes, bool on_device);
  void release(std::uint64_t address);
  // The bytes must lie in one allocation.
  std::byte* reach(std::uint64_t address, std::uint64_t bytes);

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

  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  std::mutex mutex;
  std::set<CUstream> streams;
  std::int64_t live_objects = 0;
  // All streams of a device share one hardware queue, so its work runs in the order of its launch.
  bool has_one_queue = false;

 private:
  struct Allocation {
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;

    bool holds(std::uint64_t first, std::uint64_t count) const {
      return first >= address && first + count <= address + bytes;
    }
  };

  Machine();
  [[noreturn]] void run();
  bool step();

  std::condition_variable changed_;
  std::map<std::uint64_t, Allocation> allocations_;  // by their last byte
  std::list<Work> background_;
  std::map<int, std::list<CUstream>> launch_order_;  // by device, with an entry for each work
  std::mt19937 random_{1};
};

}  // namespace standin
