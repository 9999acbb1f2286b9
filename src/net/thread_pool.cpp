#include "baton/net/thread_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"

namespace baton::net {

ThreadPool::ThreadPool(const std::string& thread_name, std::size_t threads, int niceness)
    : idle_(threads) {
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
  changed_.notify_one();
}

void ThreadPool::post_or_run(Job job) {
  std::unique_lock lock(mutex_);
  if (!jobs_.empty() || idle_ == 0 || !EventLoop::has_time_here()) {
    lock.unlock();
    return post(std::move(job));
  }
  run_job(std::move(job), lock);
  if (!jobs_.empty()) changed_.notify_one();
}

void ThreadPool::run_job(Job job, std::unique_lock<std::mutex>& lock) {
  --idle_;
  lock.unlock();
  log::on_exception("a job", std::move(job));
  lock.lock();
  ++idle_;
}

void ThreadPool::set_alarm(TimePoint time, Job job) {
  {
    const std::scoped_lock lock(mutex_);
    alarm_time_ = time;
    alarm_ = std::move(job);
  }
  changed_.notify_one();  // A thread that sleeps must look at the new time.
}

void ThreadPool::work_until(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  while (!jobs_.empty() || !stop.stop_requested()) {
    if (alarm_ && Clock::now() >= alarm_time_ && !stop.stop_requested()) {
      const WaitForMemory wait;
      jobs_.push_back(std::exchange(alarm_, nullptr));
    }
    if (!jobs_.empty() && idle_ > 0) {
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      run_job(std::move(job), lock);
    } else if (alarm_) {
      changed_.wait_until(lock, TimePoint(alarm_time_));
    } else {
      changed_.wait(lock);
    }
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
