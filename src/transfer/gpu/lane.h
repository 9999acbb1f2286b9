#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "polling.h"
#include "wire/secret.h"

namespace baton::kv {

// Lets the pairs of one GPU use NCCL one at a time. NCCL's kernels wait for their peers, and can
// hold up those of other streams. So GPUs that each have kernels of two pairs queued can wait for
// each other for ever. A pair holds the lanes of both its GPUs, and takes them in their `order`.
class Lane {
 public:
  static constexpr std::chrono::milliseconds kStall{2000};

  const std::uint64_t order = random_number();

  // The lane, for a scope. One that has not moved for a while is passed, since its peer may be
  // gone.
  class Hold {
   public:
    // Waits for those who came before.
    Hold(Lane& lane, const Watch& watch);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    void note_progress();

   private:
    explicit Hold(Lane& lane);
    bool is_next() const;

    Lane& lane_;
    Clock::time_point stalls_at_ = Clock::time_point::max();  // under the lane's mutex
  };

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::list<const Hold*> queue_;
};

}  // namespace baton::kv
