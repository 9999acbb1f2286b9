#include "baton/net/event_loop.h"

#include <future>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <pthread.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"

#include "loop_state.h"

namespace baton::net {
namespace {

constexpr auto kTimeSlice = std::chrono::milliseconds(1);

thread_local EventLoop* current_loop = nullptr;

// The root of a chain of tasks. It frees itself.
struct Detached {
  struct promise_type {
    Detached get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  std::coroutine_handle<> handle;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the frame keeps the hold.
Detached run_to_end(TaskGroup::Hold /*owner*/, Task<> task) {
  try {
    // A local, so that what the task owns is gone before it counts as ended.
    Task<> running = std::move(task);
    co_await running;
  } catch (const std::exception& error) {
    log::exception("a background task", error);
  }
}

void resume_ready(EventLoop::State& state) {
  // The list grows while it is walked.
  for (std::size_t next = 0; next < state.ready.size();) state.ready[next++].resume();
  state.ready.clear();
}

void give_turns(EventLoop::State& state) {
  TimePoint now = Clock::now();
  for (const TimePoint end = now + kTimeSlice; !state.turns.empty() && now < end;) {
    const TurnQueue::Turn turn = state.turns.pop();
    turn.task.resume();
    resume_ready(state);
    const TimePoint began = std::exchange(now, Clock::now());
    const WaitForMemory wait;
    state.turns.charge(turn, now - began);
  }
}

// One posted handler resumes all the tasks that a round of socket events has woken.
void post_round(EventLoop::State& state) {
  if (std::exchange(state.has_round, true)) return;
  const WaitForMemory wait;
  asio::post(state.io, [&state] {
    state.round_began = Clock::now();
    resume_ready(state);
    if (!state.turns.empty()) give_turns(state);
    state.has_round = false;
    for (const std::coroutine_handle<> task : std::exchange(state.at_end_of_round, {}))
      task.resume();
    if (!state.turns.empty()) post_round(state);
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
  const WaitForMemory wait;
  asio::post(state_->io, std::move(job));
}

void EventLoop::spawn(TaskGroup::Hold owner, Task<> task) {
  if (!owner) return;
  const WaitForMemory wait;
  post([owner = std::move(owner), task = std::move(task)]() mutable {
    std::coroutine_handle<> root;
    {
      const WaitForMemory for_its_frame;
      root = run_to_end(std::move(owner), std::move(task)).handle;
    }
    root.resume();
  });
}

void EventLoop::call(Job job) {
  std::packaged_task<void()> packaged(std::move(job));
  std::future<void> done = packaged.get_future();
  post(std::move(packaged));
  done.get();
}

void EventLoop::stop() {
  if (!state_->thread.joinable()) return;
  post([this] { state_->io.stop(); });
  state_->thread.join();
}

void EventLoop::resume_soon(std::coroutine_handle<> task) {
  const WaitForMemory wait;
  state_->ready.push_back(task);
  post_round(*state_);
}

void EventLoop::EndOfRound::await_suspend(std::coroutine_handle<> task) const {
  const WaitForMemory wait;
  State& state = current().state();
  state.at_end_of_round.push_back(task);
  post_round(state);
}

bool EventLoop::is_busy() const {
  return !state_->turns.empty() || Clock::now() > state_->round_began + kTimeSlice;
}

void EventLoop::Turn::await_suspend(std::coroutine_handle<> task) const {
  const WaitForMemory wait;
  State& state = current().state();
  state.turns.push({tenant, task});
  post_round(state);
}

void EventLoop::run() {
  current_loop = this;
  const auto keep_running = asio::make_work_guard(state_->io);
  while (!state_->io.stopped()) log::on_exception("a handler", [this] { state_->io.run(); });
}

}  // namespace baton::net
