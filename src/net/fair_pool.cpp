#include "baton/net/fair_pool.h"

#include <algorithm>

#include "baton/base/low_memory.h"

namespace baton::net {

FairPool::FairPool(const std::string& thread_name, Size size)
    : usual_{{thread_name, size.threads, size.niceness}, size.threads},
      spare_{{thread_name, size.spare_threads, size.niceness}, size.spare_threads} {}

FairPool::~FairPool() {
  std::unique_lock lock(mutex_);
  emptied_.wait(lock, [this] { return queues_.empty(); });
}

void FairPool::post(const TenantShare& tenant, Job job) {
  const WaitForMemory wait;
  const std::scoped_lock lock(mutex_);
  add(tenant, std::move(job));
}

bool FairPool::post_if_idle(const TenantShare& tenant, Job job) {
  const WaitForMemory wait;
  const std::scoped_lock lock(mutex_);
  if (usual_.idle == 0) return false;
  add(tenant, std::move(job));
  return true;
}

void FairPool::add(const TenantShare& tenant, Job job) {
  Queue& queue = queues_[tenant.id];
  queue.tenant = tenant;
  queue.jobs.push_back(std::move(job));
  start_jobs();
}

std::size_t FairPool::queued() const {
  const std::scoped_lock lock(mutex_);
  std::size_t count = 0;
  for (const auto& [id, queue] : queues_) count += queue.jobs.size();
  return count;
}

void FairPool::start_jobs() {
  while (true) {
    Queue* next = nullptr;
    for (auto& [id, queue] : queues_) {
      const bool has_a_thread = usual_.idle > 0 || (spare_.idle > 0 && queue.running == 0);
      if (queue.jobs.empty() || !has_a_thread) continue;
      if (next == nullptr || clock_.turn_of(id) < clock_.turn_of(next->tenant.id)) next = &queue;
    }
    if (next == nullptr) return;
    const auto is_owed_more = [&](const auto& entry) {
      return !entry.second.jobs.empty() &&
             clock_.turn_of(entry.first).first < clock_.turn_of(next->tenant.id).first;
    };
    if (usual_.idle == 0 && std::ranges::any_of(queues_, is_owed_more)) return;
    start(*next, usual_.idle > 0 ? usual_ : spare_);
  }
}

void FairPool::start(Queue& queue, Threads& threads) {
  --threads.idle;
  ++queue.running;
  clock_.start(queue.tenant.id);
  threads.pool.post([this, &queue, &threads, job = std::move(queue.jobs.front())]() mutable {
    const TimePoint began = Clock::now();
    job();
    const WaitForMemory wait;
    const std::scoped_lock lock(mutex_);
    clock_.charge(queue.tenant, to_seconds(Clock::now() - began));
    ++threads.idle;
    if (--queue.running == 0 && queue.jobs.empty()) queues_.erase(std::uint64_t{queue.tenant.id});
    start_jobs();
    if (!queues_.empty()) return;
    clock_.settle();
    emptied_.notify_all();
  });
  queue.jobs.pop_front();
}

}  // namespace baton::net
