#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "descriptor.h"

namespace baton::kv {

// The threads that drive links, one each. The destructor tells them to stop and waits for them.
class ThreadGroup {
 public:
  ~ThreadGroup();

  // Throws a TransferError when too many are running. `work` must not throw.
  void start(std::move_only_function<void()> work);
  // Calls `work` once a `period`, on a thread of its own.
  void repeat(std::chrono::milliseconds period, std::move_only_function<void()> work);
  const Signal& stop_signal() const { return stop_; }

 private:
  Signal stop_;
  std::mutex mutex_;
  std::condition_variable thread_ended_;
  std::list<std::jthread> running_;
  // Each thread that ends joins the one before it. They are not detached, since their thread-local
  // destructors, OpenSSL's among them, must not run while the process exits.
  std::jthread last_ended_;
};

}  // namespace baton::kv
