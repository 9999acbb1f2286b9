#include "poller.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/working_set.h"

namespace baton::net {
namespace {

constexpr std::size_t kWatcherBytes = 256;

int or_throw(int result) {
  if (result < 0) throw Failure({ErrorKind::unavailable, std::generic_category().message(errno)});
  return result;
}

}  // namespace

Poller::Poller()
    : epoll_(or_throw(epoll_create1(EPOLL_CLOEXEC))),
      waker_(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))),
      clock_(or_throw(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))) {
  // Each write and each expiry is a change, so neither has to be read.
  add(waker_.get(), EPOLLIN);
  add(clock_.get(), EPOLLIN);
}

void Poller::add(int descriptor, std::uint32_t events) const {
  epoll_event event{.events = events | EPOLLET, .data = {.fd = descriptor}};
  or_throw(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event));
}

Poller::Watch::Watch(int descriptor, Watcher& watcher) : descriptor_(descriptor) {
  const std::scoped_lock lock(poller_->mutex_);
  std::vector<Watcher*>& watchers = poller_->watchers_;
  if (std::ssize(watchers) <= descriptor) watchers.resize(descriptor + 1);
  poller_->add(descriptor, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
  watchers[descriptor] = &watcher;
}

Poller::Watch::~Watch() {
  const std::scoped_lock lock(poller_->mutex_);
  epoll_ctl(poller_->epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
  poller_->watchers_[descriptor_] = nullptr;
}

void Poller::start(Timer& timer, TimePoint time) {
  const std::scoped_lock lock(mutex_);
  stop(timer);
  timer.place_ = timers_.emplace(time, &timer);
  if (time < clock_time_) set_clock(time);
}

// The clock is left as it is, since most timers are stopped long before their time.
void Poller::stop(Timer& timer) {
  const std::scoped_lock lock(mutex_);
  if (const auto place = std::exchange(timer.place_, std::nullopt)) timers_.erase(*place);
}

void Poller::set_clock(TimePoint time) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  clock_time_ = time;
  // Zero would stop it.
  const std::int64_t nanoseconds =
      std::max<std::int64_t>(std::chrono::nanoseconds(time.time_since_epoch()).count(), 1);
  const itimerspec setting{.it_value = {nanoseconds / kSecond, nanoseconds % kSecond}};
  timerfd_settime(clock_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Poller::run_timers() {
  const TimePoint now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    Timer& timer = *timers_.begin()->second;
    stop(timer);
    log::on_exception("a timer", [&] { timer.on_time(); });
  }
  clock_time_ = TimePoint::max();
  if (!timers_.empty()) set_clock(timers_.begin()->first);
}

void Poller::wait(bool may_sleep) {
  const int count = epoll_wait(epoll_.get(), events_.data(), kMostEvents, may_sleep ? -1 : 0);
  found_ = std::span(events_).first(std::max(count, 0));
}

void Poller::tell() {
  // A change is told only once, so a watcher cannot give up on it.
  const WaitForMemory wait;
  const std::scoped_lock lock(mutex_);
  bool is_time = false;
  for (std::size_t at = 0; at < found_.size(); ++at) {
    // The next one's memory arrives during this one's read.
    if (const Watcher* next = at + 1 < found_.size() ? watcher_of(found_[at + 1].data.fd) : nullptr)
      prefetch(next, kWatcherBytes);
    const epoll_event& event = found_[at];
    const int descriptor = event.data.fd;
    is_time = is_time || descriptor == clock_.get();
    if (watcher_of(descriptor) == nullptr) continue;
    const bool has_hung_up = (event.events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    log::on_exception("a connection", [&] {
      watchers_[descriptor]->on_change({has_hung_up || (event.events & EPOLLIN) != 0, has_hung_up});
    });
  }
  if (is_time) run_timers();
}

void Poller::wake() const {
  eventfd_write(waker_.get(), 1);
}

}  // namespace baton::net
