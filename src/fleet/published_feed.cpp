#include "published_feed.h"

#include "baton/base/big_endian.h"
#include "baton/base/log.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {
namespace {

using net::ZmqSocket;

constexpr auto kReplayTimeout = std::chrono::seconds(2);
constexpr Duration kReadInterval = std::chrono::milliseconds(10);
constexpr int kFreeWakeups = 16;
constexpr std::uint64_t kEndOfReplay = ~std::uint64_t{0};

}  // namespace

std::optional<PublishedFeed::Batch> PublishedFeed::Batch::from(const ZmqSocket::Message& message) {
  if (message.size() < 2) return std::nullopt;
  const auto sequence = from_big_endian(message[message.size() - 2]);
  if (!sequence) return std::nullopt;
  return Batch{*sequence, message.back()};
}

PublishedFeed::PublishedFeed(std::string name, std::size_t page_size, Sink sink, Options options)
    : EventFeed(std::move(name), page_size, std::move(sink)),
      options_(std::move(options)),
      decoder_(page_size, options_.counts_copies) {
  subscriber_.watch_link();
  subscriber_.connect(options_.events);
}

net::Task<> PublishedFeed::run(std::shared_ptr<PublishedFeed> self) {
  net::Wakeup pause;
  TimePoint paid_until;
  while (!self->stopped_) {
    if (const auto event = self->subscriber_.link_event(self->wakeup_)) {
      co_await self->on_link_event(*event);
    } else if (const auto message = self->subscriber_.receive(self->wakeup_)) {
      if (const auto batch = Batch::from(*message)) co_await self->on_live_batch(*batch);
      // A busy feed must not keep the other feeds and the health probes from running.
      if (net::EventLoop::current().is_busy()) co_await net::EventLoop::Turn({});
      co_await self->wait_for_room();
    } else {
      co_await self->wakeup_.wait();
      // A feed that keeps waking us is read only at intervals, which all feeds share. ZeroMQ
      // signals only the first message, so the others then cost no wake-up.
      const TimePoint now = Clock::now();
      paid_until = std::clamp(paid_until + kReadInterval, now - kFreeWakeups * kReadInterval,
                              now + kReadInterval);
      if (paid_until > now)
        co_await pause.wait_for(kReadInterval - now.time_since_epoch() % kReadInterval);
    }
  }
}

net::Task<> PublishedFeed::on_link_event(ZmqSocket::LinkEvent event) {
  if (event == ZmqSocket::LinkEvent::connected) co_return co_await replay_missed();

  // Events carry no epoch, so a dropped link is the only sign that the engine may have restarted.
  while (subscriber_.receive(wakeup_)) {
  }
  start_over();
  options_.on_disconnect();
}

net::Task<> PublishedFeed::on_live_batch(Batch batch) {
  if (last_live_sequence_ && batch.sequence <= *last_live_sequence_) start_over();
  last_live_sequence_ = batch.sequence;
  if (batch.sequence > next_sequence_) co_await replay_missed();
  accept(batch);
}

net::Task<> PublishedFeed::replay_missed() {
  if (!options_.replay) co_return;
  // A new socket each time, so that a late answer to an earlier request cannot be mixed in.
  std::optional<ZmqSocket> dealer;
  const Result<> asked = catching([&] {
    dealer.emplace(ZmqSocket::Type::dealer).connect(*options_.replay);
    dealer->send({"", to_big_endian(next_sequence_)});
  });
  if (!asked)
    co_return log::warning("{}: cannot ask for a replay: {}", name_, asked.error().message);

  TimePoint deadline = Clock::now() + kReplayTimeout;
  while (!stopped_) {
    if (const auto message = dealer->receive(wakeup_)) {
      const auto batch = Batch::from(*message);
      if (!batch || batch->sequence == kEndOfReplay) co_return;
      accept(*batch);
      co_await wait_for_room();
      deadline = Clock::now() + kReplayTimeout;
    } else if (!co_await wakeup_.wait_until(deadline)) {
      log::warning("{}: no answer from the event replay at {}", name_,
                   options_.replay->to_url("tcp"));
      co_return;
    }
  }
}

void PublishedFeed::accept(Batch batch) {
  if (batch.sequence < next_sequence_) return;
  if (batch.sequence > next_sequence_) {
    log::warning("{}: {} batches of KV events were missed, so its cache is known only from here on",
                 name_, batch.sequence - next_sequence_);
    forget_cache();
  }
  next_sequence_ = batch.sequence + 1;

  engines::EventBatch decoded =
      decoder_.read(batch.payload).value_or(engines::EventBatch{.unreadable = 1});
  decoded.rank = options_.rank;
  deliver(std::move(decoded));
}

void PublishedFeed::start_over() {
  next_sequence_ = 0;
  last_live_sequence_.reset();
  forget_cache();
}

void PublishedFeed::forget_cache() {
  decoder_ = engines::PublishedEvents(page_size_, options_.counts_copies);
  deliver({options_.rank, {routing::CacheCleared{}}});
}

}  // namespace baton::fleet
