#include "thread_group.h"

#include <thread>

#include "baton/transfer/error.h"

namespace baton::kv {

ThreadGroup::~ThreadGroup() {
  stop_.raise();
  std::unique_lock lock(mutex_);
  thread_ended_.wait(lock, [this] { return running_ == 0; });
}

void ThreadGroup::start(std::move_only_function<void()> work) {
  constexpr std::size_t kMaxThreads = 4096;
  const std::scoped_lock lock(mutex_);
  if (running_ == kMaxThreads) {
    throw TransferError("more than " + std::to_string(kMaxThreads) + " links at once");
  }
  std::thread([this, work = std::move(work)]() mutable {
    work();
    work = nullptr;  // What it owns goes before the group may.
    const std::scoped_lock ending(mutex_);
    --running_;
    thread_ended_.notify_all();
  }).detach();
  ++running_;
}

void ThreadGroup::repeat(std::chrono::milliseconds period, std::move_only_function<void()> work) {
  start([this, period, work = std::move(work)]() mutable {
    while (!stop_.wait(period)) work();
  });
}

}  // namespace baton::kv
