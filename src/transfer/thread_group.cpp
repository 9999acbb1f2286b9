#include "thread_group.h"

#include <csignal>

#include "baton/transfer/error.h"

namespace baton::kv {
namespace {

// OpenSSL writes to its sockets in a way that raises this signal, which would end the process.
void block_broken_pipes() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

ThreadGroup::~ThreadGroup() {
  stop_.raise();
  std::unique_lock lock(mutex_);
  thread_ended_.wait(lock, [this] { return running_.empty(); });
}

void ThreadGroup::start(std::move_only_function<void()> work) {
  constexpr std::size_t kMaxThreads = 4096;
  const std::scoped_lock lock(mutex_);
  if (running_.size() == kMaxThreads) {
    throw TransferError("more than " + std::to_string(kMaxThreads) + " links at once");
  }
  std::list<std::jthread> started(1);
  started.front() = std::jthread([this, own = started.begin(), work = std::move(work)]() mutable {
    block_broken_pipes();
    work();
    work = nullptr;  // What it owns goes before the group may.
    std::unique_lock ending(mutex_);
    const std::jthread previous = std::exchange(last_ended_, std::move(*own));
    running_.erase(own);
    thread_ended_.notify_all();
    ending.unlock();
  });
  running_.splice(running_.end(), started);
}

void ThreadGroup::repeat(std::chrono::milliseconds period, std::move_only_function<void()> work) {
  start([this, period, work = std::move(work)]() mutable {
    while (!stop_.wait(period)) work();
  });
}

}  // namespace baton::kv
