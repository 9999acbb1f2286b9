#include "published_feed.h"

#include <bit>

#include "baton/base/big_endian.h"
#include "baton/base/log.h"

namespace baton::fleet {
namespace {

using net::ZmqClient;

constexpr auto kHandshakeTimeout = std::chrono::seconds(10);
constexpr Duration kFirstRetry = std::chrono::milliseconds(100);
constexpr Duration kLongestRetry = std::chrono::seconds(1);
constexpr auto kReplayTimeout = std::chrono::seconds(2);
// About one step of an engine. Until a prompt's events come, routing expects it where it was sent.
constexpr Duration kReadInterval = std::chrono::milliseconds(40);
constexpr int kFreeWakeups = 16;
constexpr std::uint64_t kEndOfReplay = ~std::uint64_t{0};

}  // namespace

std::optional<PublishedFeed::Batch> PublishedFeed::Batch::from(const ZmqClient::Message& message) {
  if (message.size() < 2) return std::nullopt;
  const auto sequence = from_big_endian(message[message.size() - 2]);
  if (!sequence) return std::nullopt;
  return Batch{*sequence, message.back()};
}

PublishedFeed::PublishedFeed(std::string name, Setup setup, Options options)
    : EventFeed(std::move(name), setup),
      options_(std::move(options)),
      decoder_(setup.page_size, options_.counts_copies) {}

net::Task<> PublishedFeed::run() {
  // By whether the handshake succeeded.
  std::array<bool, 2> has_warned{};
  for (Duration retry = kFirstRetry; !stopped_; retry = std::min(2 * retry, kLongestRetry)) {
    ZmqClient& subscriber = subscriber_.emplace(ZmqClient::Type::subscriber);
    const bool has_connected =
        co_await subscriber.connect(options_.events, Clock::now() + kHandshakeTimeout);
    if (has_connected) {
      co_await follow_connection(subscriber);
      retry = kFirstRetry;
    }
    const Error& cause = *subscriber.failure();
    if (cause.kind == ErrorKind::upstream &&
        !std::exchange(has_warned[has_connected ? 1 : 0], true)) {
      log::warning("{}: cannot follow the KV events at {}: {}", name_,
                   options_.events.to_url("tcp"), cause.message);
    }
    if (!stopped_) co_await wakeup_.wait_for(retry);
  }
}

void PublishedFeed::interrupt() {
  if (subscriber_) subscriber_->close();
  if (dealer_) dealer_->close();
}

net::Task<> PublishedFeed::follow_connection(ZmqClient& subscriber) {
  co_await replay_missed();
  TimePoint throttled_until;
  for (bool has_news = false; subscriber.failure() == nullptr;) {
    if (const auto message = subscriber.receive()) {
      has_news = true;
      if (const auto batch = Batch::from(*message)) co_await on_live_batch(*batch);
      if (setup_.loop.is_busy()) co_await pass_on();
      continue;
    }
    if (has_gathered()) {
      co_await pass_on();
      continue;
    }
    // A feed may wake us once in each interval on average, in bursts of up to kFreeWakeups. Past
    // that it is read on a timer, which all feeds share.
    const TimePoint now = Clock::now();
    if (std::exchange(has_news, false)) {
      throttled_until = std::clamp(throttled_until + kReadInterval,
                                   now - kFreeWakeups * kReadInterval, now + 2 * kReadInterval);
    }
    const TimePoint next_read = now + kReadInterval - now.time_since_epoch() % kReadInterval;
    co_await (throttled_until > now ? subscriber.pause_until(next_read)
                                    : subscriber.wait_until(TimePoint::max()));
  }
  if (stopped_) co_return;
  // Events carry no epoch, so a dropped link is the only sign that the engine may have restarted.
  start_over();
  co_await pass_on();
  options_.on_disconnect();
}

net::Task<> PublishedFeed::on_live_batch(Batch batch) {
  if (last_live_sequence_ && batch.sequence <= *last_live_sequence_) start_over();
  last_live_sequence_ = batch.sequence;
  if (batch.sequence > next_sequence_) {
    // A replay may take seconds, in which routing must not count on a cache that is gone.
    co_await pass_on();
    co_await replay_missed();
  }
  accept(batch);
}

// An engine drops the part of a long replay that we are not quick enough to read, so we ask again
// for as long as that gets us further.
net::Task<> PublishedFeed::replay_missed() {
  while (options_.replay && !stopped_) {
    const std::uint64_t first = next_sequence_;
    // A new connection each time, so that a late answer to an earlier request cannot be mixed in.
    ZmqClient& dealer = dealer_.emplace(ZmqClient::Type::dealer);
    if (co_await dealer.connect(*options_.replay, Clock::now() + kReplayTimeout) &&
        co_await read_replay(dealer))
      break;
    if (next_sequence_ > first || stopped_) continue;
    log::warning("{}: no answer from the event replay at {}: {}", name_,
                 options_.replay->to_url("tcp"),
                 dealer.failure() != nullptr ? dealer.failure()->message : "timed out");
    break;
  }
  dealer_.reset();
}

// Whether it came to its end with no gap. A gap at its start is one that the engine cannot fill.
net::Task<bool> PublishedFeed::read_replay(ZmqClient& dealer) {
  const std::uint64_t first = next_sequence_;
  dealer.send({"", to_big_endian(first)});
  for (TimePoint deadline = Clock::now() + kReplayTimeout;;) {
    const auto message = dealer.receive();
    if (!message || message->empty()) {
      if (dealer.failure() != nullptr || Clock::now() > deadline) co_return false;
      const bool must_wait = !message && !has_gathered();
      if (must_wait) co_await dealer.wait_until(deadline);
      co_await pass_on();
      continue;
    }
    const auto batch = Batch::from(*message);
    if (!batch || batch->sequence == kEndOfReplay) co_return true;
    if (batch->sequence > next_sequence_ && next_sequence_ > first) co_return false;
    accept(*batch);
    if (setup_.loop.is_busy()) co_await pass_on();
    deadline = Clock::now() + kReplayTimeout;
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

  Result<engines::EventBatch> decoded = decoder_.read(batch.payload);
  if (!decoded) {
    // It is as good as missed: it may have removed any block.
    // The log gets the 1st, the 2nd, the 4th and so on.
    if (std::has_single_bit(++undecodable_batches_)) {
      log::warning(
          "{}: a batch of KV events is not understood ({} so far), so its cache is known only from "
          "here on: {}",
          name_, undecodable_batches_, decoded.error().message);
    }
    return forget_cache();
  }
  decoded->rank = options_.rank;
  gather(std::move(*decoded));
}

void PublishedFeed::start_over() {
  next_sequence_ = 0;
  last_live_sequence_.reset();
  forget_cache();
}

void PublishedFeed::forget_cache() {
  decoder_ = engines::PublishedEvents(setup_.page_size, options_.counts_copies);
  gather({options_.rank, {routing::CacheCleared{}}});
}

}  // namespace baton::fleet
