#include "baton/net/event_loop.h"

#include <future>
#include <thread>

#include <pthread.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/working_set.h"

#include "frame_pool.h"
#include "poller.h"
#include "turn_queue.h"

namespace baton::net {
namespace {

constexpr auto kTimeSlice = std::chrono::milliseconds(1);
// Rounds that follow each other within this time do not ask the kernel for news in between.
constexpr auto kPollInterval = std::chrono::microseconds(200);

// About the size of a stream's task, which has left the CPU's caches since its last token.
constexpr std::size_t kFrameBytes = 768;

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

// Those that are added meanwhile wait for the next round.
void run_jobs(std::vector<Job>& jobs) {
  for (Job& job : jobs) log::on_exception("a job", std::exchange(job, nullptr));
  jobs.clear();
}

}  // namespace

struct EventLoop::State {
  void take_news();
  void run_round();
  void resume_ready();
  void give_turns();

  const std::shared_ptr<Poller> poller = std::make_shared<Poller>();
  std::mutex mutex;
  std::vector<Job> posted;
  std::atomic<bool> is_asleep = false;  // set only under the mutex

  std::vector<Job> running;
  std::vector<std::coroutine_handle<>> ready;
  std::vector<Job> at_end_of_round;
  TurnQueue turns;
  TimePoint polled;
  bool is_stopped = false;
  std::thread thread;
};

void EventLoop::State::take_news() {
  std::unique_lock lock(mutex);
  const bool is_idle = posted.empty() && ready.empty() && at_end_of_round.empty() && turns.empty();
  if (is_idle || Clock::now() > polled + kPollInterval) {
    is_asleep = is_idle;
    lock.unlock();
    poller->wait(is_idle);
    is_asleep = false;
    polled = Clock::now();
    poller->tell();
    lock.lock();
  }
  running.swap(posted);
}

void EventLoop::State::run_round() {
  run_jobs(running);
  resume_ready();
  if (!turns.empty()) give_turns();
  running.swap(at_end_of_round);
  run_jobs(running);
}

void EventLoop::State::resume_ready() {
  // The list grows while it is walked.
  for (std::size_t next = 0; next < ready.size(); ++next) {
    if (next + 1 < ready.size()) prefetch(ready[next + 1].address(), kFrameBytes);
    ready[next].resume();
  }
  ready.clear();
}

void EventLoop::State::give_turns() {
  TimePoint now = Clock::now();
  for (const TimePoint end = now + kTimeSlice; !turns.empty() && now < end;) {
    const TurnQueue::Turn turn = turns.pop();
    turn.task.resume();
    resume_ready();
    const TimePoint began = std::exchange(now, Clock::now());
    const WaitForMemory wait;
    turns.charge(turn, now - began);
  }
}

const std::shared_ptr<Poller>& Poller::current() {
  return current_loop->state_->poller;
}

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

bool EventLoop::has_time_here() {
  return current_loop != nullptr && !current_loop->is_busy();
}

void EventLoop::post(Job job) {
  const WaitForMemory wait;
  // The job may lead to the loop's end before we have woken it.
  std::shared_ptr<Poller> sleeper;
  {
    const std::scoped_lock lock(state_->mutex);
    state_->posted.push_back(std::move(job));
    if (state_->is_asleep && state_->is_asleep.exchange(false)) sleeper = state_->poller;
  }
  if (sleeper) sleeper->wake();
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
  post([this] { state_->is_stopped = true; });
  state_->thread.join();
}

void EventLoop::resume_soon(std::coroutine_handle<> task) {
  const WaitForMemory wait;
  state_->ready.push_back(task);
}

void EventLoop::at_end_of_round(Job job) {
  const WaitForMemory wait;
  state_->at_end_of_round.push_back(std::move(job));
}

bool EventLoop::is_busy() const {
  return !state_->turns.empty() || Clock::now() > state_->polled + kTimeSlice;
}

void EventLoop::Turn::await_suspend(std::coroutine_handle<> task) const {
  const WaitForMemory wait;
  current().state_->turns.push({tenant, task});
}

void EventLoop::run() {
  current_loop = this;
  FramePool frames;
  while (!state_->is_stopped) {
    state_->take_news();
    log::on_exception("an event loop", [this] { state_->run_round(); });
  }
}

}  // namespace baton::net
