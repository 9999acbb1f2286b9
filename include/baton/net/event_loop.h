#pragma once

#include <coroutine>
#include <memory>
#include <string>

#include "baton/base/clock.h"
#include "baton/base/fair_share.h"
#include "baton/net/task.h"
#include "baton/net/task_group.h"

namespace baton::net {

// One thread that runs sockets, timers and tasks. What is created on a loop is used only there.
class EventLoop {
 public:
  explicit EventLoop(const std::string& thread_name);
  ~EventLoop();

  // The loop that is running the caller.
  static EventLoop& current();
  // Whether the caller is on a loop that has time for a short job, which then needs no other
  // thread.
  static bool has_time_here();

  // These two may be called from any thread. Jobs run in the order they were posted.
  void post(Job job);
  // The task keeps its owner's hold until it ends. It never runs if that is null.
  void spawn(TaskGroup::Hold owner, Task<> task);

  // Runs a job on the loop and waits for it. For rare changes, from a thread that is no loop.
  void call(Job job);

  // Stops the thread, so join the groups of its tasks first. Jobs posted later are dropped.
  void stop();

  // Resumes a task after the running handler has returned, so that wake-ups never nest.
  void resume_soon(std::coroutine_handle<> task);

  // For a system call that is made for each token. The tasks of this round run first: the kernel's
  // code pushes ours out of the CPU's caches, so each runs in one stretch.
  void at_end_of_round(Job job);

  // Whether work that can wait should await a Turn first.
  bool is_busy() const;

  // A busy loop gives only a short part of each round to the tasks that await this, and shares that
  // among their tenants. So however many streams it has, a new request is not kept waiting.
  struct Turn : std::suspend_always {
    explicit Turn(const TenantShare& whose) : tenant(whose) {}
    void await_suspend(std::coroutine_handle<> task) const;
    TenantShare tenant;
  };

 private:
  friend class Poller;
  struct State;

  void run();

  std::unique_ptr<State> state_;
};

}  // namespace baton::net
