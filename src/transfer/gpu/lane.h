#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "gpu/polling.h"

namespace baton::kv {

// Lets the pairs of one GPU send one at a time. NCCL's kernels wait for their peers, and can hold
// up those of other streams. So two GPUs that each have two sends queued, and their two receivers,
// can wait for each other for ever. With one pair's sends queued, every receive has a send that
// runs.
class Lane {
 public:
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
