#pragma once

#include <condition_variable>
#include <future>
#include <stop_token>

#include "baton/base/low_memory.h"
#include "baton/net/event_loop.h"

namespace baton::net {
namespace detail {

template <class T>
Task<> fulfil(Task<T> task, std::promise<T> promise) {
  try {
    promise.set_value(co_await task);
  } catch (...) {
    promise.set_exception(std::current_exception());
  }
}

}  // namespace detail

// Runs a task on `loop`, and waits for its result or exception. For a thread that is no loop.
template <class T>
T run_on(EventLoop& loop, Task<T> task) {
  std::promise<T> promise;
  std::future<T> result = promise.get_future();
  TaskGroup owner;
  loop.spawn(owner.hold(), detail::fulfil(std::move(task), std::move(promise)));
  result.wait();
  owner.join();
  return result.get();
}

// False if it was stopped.
inline bool sleep_unless_stopped(const std::stop_token& stop, Duration time) {
  const WaitForMemory wait;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace baton::net
