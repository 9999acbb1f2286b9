#include "rooms.h"

namespace baton::kv {
namespace {

constexpr std::size_t kMaxClosedRooms = 65536;

std::shared_ptr<Offer> failed_offer(const std::string& reason) {
  auto offer = std::make_shared<Offer>();
  fail_transfer(*offer, reason);
  return offer;
}

}  // namespace

bool Offer::claim(const Shard& receiver) {
  if (claimed_by.empty()) receivers = receiver.count();
  return receivers == receiver.count() && claimed_by.insert(receiver.index()).second;
}

std::string Rooms::used_already(std::uint64_t room) {
  return "room " + std::to_string(room) + " has been used already";
}

std::shared_ptr<Offer> Rooms::enter(std::uint64_t room, std::uint64_t shard) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = reasons_.find(room); found != reasons_.end()) {
    return failed_offer(found->second);
  }
  std::shared_ptr<Offer>& offer = live_[room][shard];
  if (!offer) offer = std::make_shared<Offer>();
  return offer;
}

std::shared_ptr<Offer> Rooms::offer(const Pool& pool, const Manifest& manifest, OnChange on_change,
                                    Clock::time_point now) {
  std::shared_ptr<Offer> offer = enter(manifest.room, pool.layout().shard.index());
  const std::scoped_lock lock(offer->mutex);
  // The room's first offer is left alone.
  if (std::exchange(offer->made, true)) return failed_offer(used_already(manifest.room));
  if (offer->ended()) return offer;
  offer->pool = pool;
  offer->manifest = manifest;
  offer->on_change = std::move(on_change);
  offer->lease_end = now + lease_;
  offer->wake_links();
  return offer;
}

void Rooms::fail(std::uint64_t room, const std::string& reason, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  close(room, reason, now);
}

void Rooms::fail_all(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  while (!live_.empty()) close(live_.begin()->first, reason, {});
}

void Rooms::close(std::uint64_t room, const std::string& reason, Clock::time_point now) {
  if (const auto closed = live_.extract(room)) {
    for (const auto& [shard, offer] : closed.mapped()) fail_transfer(*offer, reason);
  }
  if (reasons_.emplace(room, reason).second) closed_.push_back({room, now + memory_});
}

void Rooms::renew(std::uint64_t room, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(room);
  if (found == live_.end()) return;
  for (const auto& [shard, offer] : found->second) {
    const std::scoped_lock offer_lock(offer->mutex);
    if (offer->made) offer->lease_end = now + lease_;
  }
}

void Rooms::expire(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  std::map<std::uint64_t, std::string> ended;
  for (const auto& [room, offers] : live_) {
    bool succeeded = true;
    for (const auto& [shard, offer] : offers) {
      const std::scoped_lock offer_lock(offer->mutex);
      const bool all_came = offer->receivers > 0 && offer->claimed_by.size() == offer->receivers;
      if (!all_came && now >= offer->lease_end) {
        offer->fail("no decode worker asked for it within its lease");
      }
      if (offer->phase == Phase::failed) ended.emplace(room, offer->error);
      succeeded = succeeded && offer->phase == Phase::succeeded;
    }
    if (succeeded) ended.emplace(room, used_already(room));
  }
  for (const auto& [room, reason] : ended) close(room, reason, now);

  while (closed_.size() > kMaxClosedRooms ||
         (!closed_.empty() && now >= closed_.front().forget_at)) {
    reasons_.erase(closed_.front().room);
    closed_.pop_front();
  }
}

}  // namespace baton::kv
