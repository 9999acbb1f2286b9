#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "baton/base/fair_share.h"
#include "baton/net/thread_pool.h"

namespace baton::net {

// Threads whose time tenants share by weight. A tenant's own jobs start in the order they came.
//
// A job cannot be interrupted. So a tenant whose turn has come while others fill every thread gets
// a spare one, and does not wait for their jobs to end.
class FairPool {
 public:
  struct Size {
    std::size_t threads = 1;
    std::size_t spare_threads = 1;
    int niceness = 0;
  };

  FairPool(const std::string& thread_name, Size size);
  // Finishes the jobs that are queued.
  ~FairPool();

  template <class Work>
  Task<std::invoke_result_t<Work>> run(const TenantShare& tenant, Work work) {
    return run_elsewhere([this, tenant](Job job) { post(tenant, std::move(job)); },
                         std::move(work));
  }

  // `job` must not throw.
  void post(const TenantShare& tenant, Job job);
  // The same if one of the usual threads is idle.
  bool post_if_idle(const TenantShare& tenant, Job job);
  std::size_t queued() const;

 private:
  // A tenant that has jobs waiting or running.
  struct Queue {
    TenantShare tenant;
    std::deque<Job> jobs;
    std::size_t running = 0;
  };

  struct Threads {
    ThreadPool pool;
    std::size_t idle;
  };

  // These need the mutex.
  void add(const TenantShare& tenant, Job job);
  void start_jobs();
  void start(Queue& queue, Threads& threads);

  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<std::uint64_t, Queue> queues_;
  FairClock clock_;
  Threads usual_;
  Threads spare_;
};

}  // namespace baton::net
