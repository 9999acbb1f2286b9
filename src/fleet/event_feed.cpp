#include "event_feed.h"

#include "baton/base/big_endian.h"
#include "baton/base/log.h"
#include "baton/engines/sglang.h"

namespace baton::fleet {
namespace {

using net::ZmqSocket;

constexpr auto kReplayTimeout = std::chrono::seconds(2);
constexpr std::uint64_t kEndOfReplay = ~std::uint64_t{0};

}  // namespace

std::optional<EventFeed::Batch> EventFeed::Batch::from(const ZmqSocket::Message& message) {
  if (message.size() < 2) return std::nullopt;
  const auto sequence = from_big_endian(message[message.size() - 2]);
  if (!sequence) return std::nullopt;
  return Batch{*sequence, message.back()};
}

EventFeed::EventFeed(Options options) : options_(std::move(options)) {
  subscriber_.watch_link();
  subscriber_.connect(options_.events);
}

net::Task<> EventFeed::run(std::shared_ptr<EventFeed> self) {
  while (!self->stopped_) {
    if (const auto event = self->subscriber_.link_event(self->wakeup_)) {
      co_await self->on_link_event(*event);
    } else if (const auto message = self->subscriber_.receive(self->wakeup_)) {
      if (const auto batch = Batch::from(*message)) co_await self->on_live_batch(*batch);
      // A busy feed must not keep the other feeds and the health probes from running.
      co_await self->wakeup_.wait_for({});
    } else {
      co_await self->wakeup_.wait();
    }
  }
}

void EventFeed::stop() {
  stopped_ = true;
  wakeup_.notify();
}

net::Task<> EventFeed::on_link_event(ZmqSocket::LinkEvent event) {
  if (event == ZmqSocket::LinkEvent::connected) co_return co_await replay_missed();

  // Events carry no epoch, so a dropped link is the only sign that the engine may have restarted.
  while (subscriber_.receive(wakeup_)) {
  }
  start_over();
  options_.on_disconnect();
}

net::Task<> EventFeed::on_live_batch(Batch batch) {
  if (last_live_sequence_ && batch.sequence <= *last_live_sequence_) start_over();
  last_live_sequence_ = batch.sequence;
  if (batch.sequence > next_sequence_) co_await replay_missed();
  accept(batch);
}

net::Task<> EventFeed::replay_missed() {
  if (!options_.replay) co_return;
  // A new socket each time, so that a late answer to an earlier request cannot be mixed in.
  ZmqSocket dealer(ZmqSocket::Type::dealer);
  dealer.connect(*options_.replay);
  dealer.send({"", to_big_endian(next_sequence_)});

  TimePoint deadline = Clock::now() + kReplayTimeout;
  while (!stopped_) {
    if (const auto message = dealer.receive(wakeup_)) {
      const auto batch = Batch::from(*message);
      if (!batch || batch->sequence == kEndOfReplay) co_return;
      accept(*batch);
      deadline = Clock::now() + kReplayTimeout;
    } else if (!co_await wakeup_.wait_until(deadline)) {
      log::warning("{}: no answer from the event replay at {}", options_.name,
                   options_.replay->to_url("tcp"));
      co_return;
    }
  }
}

void EventFeed::accept(Batch batch) {
  if (batch.sequence < next_sequence_) return;
  if (batch.sequence > next_sequence_) {
    log::warning("{}: {} batches of KV events were missed, so its cache is known only from here on",
                 options_.name, batch.sequence - next_sequence_);
    deliver({routing::CacheCleared{}});
  }
  next_sequence_ = batch.sequence + 1;

  auto decoded = engines::sglang::read_events(batch.payload, options_.block_size);
  if ((!decoded || decoded->unreadable > 0) && !std::exchange(warned_of_format_, true)) {
    log::warning("{}: some KV events are not understood, or not in blocks of {}, and are skipped",
                 options_.name, options_.block_size);
  }
  if (decoded) deliver(std::move(decoded->events));
}

void EventFeed::start_over() {
  next_sequence_ = 0;
  last_live_sequence_.reset();
  deliver({routing::CacheCleared{}});
}

void EventFeed::deliver(std::vector<routing::KvEvent> events) const {
  if (!stopped_) options_.deliver(std::move(events));
}

}  // namespace baton::fleet
