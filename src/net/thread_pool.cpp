#include "baton/net/thread_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"

namespace baton::net {

ThreadPool::ThreadPool(const std::string& thread_name, std::size_t threads, int niceness) {
  for (std::size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([this, niceness](const std::stop_token& stop) {
      // On Linux that is one thread's.
      if (niceness > 0) setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + niceness);
      work_until(stop);
    });
    pthread_setname_np(threads_.back().native_handle(), thread_name.c_str());
  }
}

void ThreadPool::post(Job job) {
  const WaitForMemory wait;
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  job_posted_.notify_one();
}

std::size_t ThreadPool::queued() const {
  const std::scoped_lock lock(mutex_);
  return jobs_.size();
}

void ThreadPool::set_alarm(TimePoint time, Job job) {
  {
    const std::scoped_lock lock(mutex_);
    alarm_time_ = time;
    alarm_ = std::move(job);
  }
  post([] {});  // A thread that sleeps must look at the new time.
}

void ThreadPool::work_until(const std::stop_token& stop) {
  const auto has_job = [this] { return !jobs_.empty(); };
  while (true) {
    std::unique_lock lock(mutex_);
    if (alarm_) {
      job_posted_.wait_until(lock, stop, TimePoint(alarm_time_), has_job);
    } else {
      job_posted_.wait(lock, stop, has_job);
    }
    if (alarm_ && Clock::now() >= alarm_time_ && !stop.stop_requested()) {
      const WaitForMemory wait;
      jobs_.push_back(std::exchange(alarm_, nullptr));
    }
    if (jobs_.empty() && stop.stop_requested()) return;
    if (jobs_.empty()) continue;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    log::on_exception("a job", std::move(job));
  }
}

void detail::Visit::await_suspend(std::coroutine_handle<> task) {
  post([this, task, &home = EventLoop::current()] {
    try {
      work();
    } catch (...) {
      exception = std::current_exception();
    }
    home.post([task] { task.resume(); });
  });
}

void detail::Visit::await_resume() const {
  if (exception) std::rethrow_exception(exception);
}

}  // namespace baton::net
