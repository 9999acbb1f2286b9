#include "baton/net/event_loop.h"

#include <future>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <pthread.h>

#include "baton/base/log.h"

#include "loop_state.h"

namespace baton::net {
namespace {

constexpr auto kStopGrace = std::chrono::seconds(3);

thread_local EventLoop* current_loop = nullptr;

// The root of a chain of tasks. It starts at once and frees itself.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached run_to_end(Task<> task, EventLoop::State& state) {
  try {
    // A local, so that what the task owns is gone before it counts as ended.
    Task<> running = std::move(task);
    co_await running;
  } catch (const std::exception& error) {
    log::error("a background task failed: {}", error.what());
  }
  const std::scoped_lock lock(state.mutex);
  if (--state.tasks == 0) state.task_ended.notify_all();
}

// One posted handler resumes all the tasks that a round of socket events has woken.
void post_round(EventLoop::State& state) {
  if (std::exchange(state.has_round, true)) return;
  asio::post(state.io, [&state] {
    // The list grows while it is walked.
    for (std::size_t next = 0; next < state.ready.size();) state.ready[next++].resume();
    state.ready.clear();
    state.has_round = false;
    for (const std::coroutine_handle<> task : std::exchange(state.at_end_of_round, {}))
      task.resume();
  });
}

}  // namespace

EventLoop::EventLoop(const std::string& thread_name) : state_(std::make_unique<State>()) {
  state_->thread = std::thread([this] { run(); });
  pthread_setname_np(state_->thread.native_handle(), thread_name.c_str());
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
EventLoop::~EventLoop() {
  stop();
}

EventLoop& EventLoop::current() {
  return *current_loop;
}

void EventLoop::post(Job job) {
  asio::post(state_->io, std::move(job));
}

void EventLoop::spawn(Task<> task) {
  {
    const std::scoped_lock lock(state_->mutex);
    ++state_->tasks;
  }
  post([this, task = std::move(task)]() mutable { run_to_end(std::move(task), *state_); });
}

void EventLoop::call(Job job) {
  std::packaged_task<void()> packaged(std::move(job));
  std::future<void> done = packaged.get_future();
  post(std::move(packaged));
  done.get();
}

void EventLoop::stop() {
  if (!state_->thread.joinable()) return;
  {
    std::unique_lock lock(state_->mutex);
    state_->task_ended.wait_for(lock, kStopGrace, [this] { return state_->tasks == 0; });
  }
  post([this] { state_->io.stop(); });
  state_->thread.join();
}

void EventLoop::resume_soon(std::coroutine_handle<> task) {
  state_->ready.push_back(task);
  post_round(*state_);
}

void EventLoop::EndOfRound::await_suspend(std::coroutine_handle<> task) const {
  State& state = current().state();
  state.at_end_of_round.push_back(task);
  post_round(state);
}

void EventLoop::run() {
  current_loop = this;
  const auto keep_running = asio::make_work_guard(state_->io);
  state_->io.run();
}

}  // namespace baton::net
