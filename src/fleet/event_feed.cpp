#include "event_feed.h"

#include "baton/base/log.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {

void EventFeed::stop() {
  stopped_ = true;
  setup_.loop.post([self = shared_from_this()] {
    self->wakeup_.notify();
    self->interrupt();
  });
}

void EventFeed::gather(engines::EventBatch batch) {
  if (batch.unreadable > 0 && !std::exchange(warned_of_format_, true)) {
    log::warning("{}: some KV events are not understood, or not in blocks of {}, and are skipped",
                 name_, setup_.page_size);
  }
  if (batch.events.empty() && batch.misfits == 0) return;
  GatheredEvents& gathered = gathered_[batch.rank];
  // An event for the host's memory may have no tokens, and then says nothing of a block's size.
  const auto is_gpu_store = [](const routing::KvEvent& event) {
    const auto* stored = std::get_if<routing::BlocksStored>(&event);
    return stored != nullptr && stored->tier == routing::Tier::gpu;
  };
  if (std::ranges::any_of(batch.events, is_gpu_store)) {
    gathered.has_gpu_stores = true;
    gathered.odd_batches = 0;
  }
  if (batch.misfits > 0) ++gathered.odd_batches;
  std::ranges::move(batch.events, std::back_inserter(gathered.events));
}

net::Task<> EventFeed::pass_on() {
  for (const auto& [rank, gathered] : std::exchange(gathered_, {})) {
    std::shared_ptr<routing::CacheFollower>& follower = followers_[rank];
    if (!follower) follower = co_await setup_.routing.follower(setup_.worker, rank, stopped_);
    if (!follower) continue;
    follower->read(gathered.events);
    co_await setup_.routing.apply(setup_.worker, rank, gathered, *follower, stopped_);
    follower->settle();
  }
  // A busy feed must not keep the others on its loop from running.
  if (setup_.loop.is_busy()) co_await net::EventLoop::Turn({});
}

}  // namespace baton::fleet
