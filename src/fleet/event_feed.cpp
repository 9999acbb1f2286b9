#include "event_feed.h"

#include "baton/base/log.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {

void EventFeed::stop() {
  stopped_ = true;
  wakeup_.notify();
}

void EventFeed::deliver(engines::EventBatch batch) {
  if (stopped_) return;
  if (batch.unreadable > 0 && !std::exchange(warned_of_format_, true)) {
    log::warning("{}: some KV events are not understood, or not in blocks of {}, and are skipped",
                 name_, page_size_);
  }
  if (!batch.events.empty() || batch.misfits > 0) sink_.take(std::move(batch));
}

net::Task<> EventFeed::wait_for_room() {
  constexpr std::size_t kMaxBacklog = 256;
  // A busy feed must not keep the other feeds and the health probes from running.
  if (net::EventLoop::current().is_busy()) co_await net::EventLoop::Turn({});
  while (!stopped_ && sink_.backlog() >= kMaxBacklog)
    co_await wakeup_.wait_for(std::chrono::milliseconds(2));
}

}  // namespace baton::fleet
