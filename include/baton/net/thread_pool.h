#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "baton/base/low_memory.h"
#include "baton/net/event_loop.h"

namespace baton::net {

namespace detail {

struct Visit : std::suspend_always {
  Visit(std::function<void(Job)> post_job, Job job)
      : post(std::move(post_job)), work(std::move(job)) {}
  void await_suspend(std::coroutine_handle<> task);
  void await_resume() const;

  std::function<void(Job)> post;
  Job work;
  std::exception_ptr exception;
};

}  // namespace detail

// `post` hands a job to another thread, where `work` then runs.
template <class Post, class Work>
Task<std::invoke_result_t<Work>> run_elsewhere(Post post, Work work) {
  std::optional<std::invoke_result_t<Work>> result;
  detail::Visit visit(std::ref(post), [&] { result.emplace(work()); });
  co_await visit;
  co_return std::move(*result);
}

// Threads for work that must stay off the event loops. A pool of one thread is a strand: its jobs
// run one at a time, in order. The destructor finishes the jobs that are queued.
class ThreadPool {
 public:
  // The kernel runs threads with a higher `niceness` only when others leave room.
  ThreadPool(const std::string& thread_name, std::size_t threads, int niceness = 0);

  void post(Job job);
  // Runs a short job at once, in the place of an idle thread, if the caller's loop has the time.
  // Waking a thread, and being woken by it, would cost more than the job.
  void post_or_run(Job job);
  // The pool has one alarm, which this replaces. It is dropped if the pool goes first.
  void set_alarm(TimePoint time, Job job);

  // Runs `work` in the pool, and gives its result or exception to the awaiting task.
  template <class Work>
  Task<std::invoke_result_t<Work>> run(Work work) {
    return run_elsewhere([this](Job job) { post(std::move(job)); }, std::move(work));
  }

  // For an object that is slow to destroy, and whose last user may be an event loop.
  template <class T>
  std::shared_ptr<T> destroy_here(T* object) {
    return {object, [this](T* done) {
              const WaitForMemory wait;
              post([owned = std::unique_ptr<T>(done)]() mutable { owned.reset(); });
            }};
  }

 private:
  void work_until(const std::stop_token& stop);
  void run_job(Job job, std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  TimePoint alarm_time_;
  Job alarm_;
  std::size_t idle_;
  std::vector<std::jthread> threads_;
};

}  // namespace baton::net
