#include "salt_witness.h"

namespace baton::routing {
namespace {

// Longer than a request waits in an engine's queue.
constexpr auto kWitnessMemory = std::chrono::minutes(2);

}  // namespace

void SaltWitness::note_sent(std::uint64_t first_block, BlockHash salt, bool salt_is_sent,
                            TimePoint now) {
  if (now - last_sweep_ > kWitnessMemory) forget_old(now);
  by_first_block_[first_block][salt] = {now, salt_is_sent};
}

std::optional<BlockHash> SaltWitness::salt_of(std::uint64_t first_block,
                                              std::optional<BlockHash> shown) {
  shows_salts_ = shows_salts_ || shown;
  const auto entry = by_first_block_.find(first_block);
  if (shown || entry == by_first_block_.end()) return shown.value_or(salt_hash(""));

  std::optional<BlockHash> only;
  for (const auto& [salt, sighting] : entry->second) {
    if (shows_salts_ && sighting.salt_is_sent) continue;
    if (only) return std::nullopt;
    only = salt;
  }
  return only.value_or(salt_hash(""));
}

void SaltWitness::forget_old(TimePoint now) {
  last_sweep_ = now;
  const auto is_old = [now](const auto& entry) { return now - entry.second.sent > kWitnessMemory; };
  for (auto& [block, salts] : by_first_block_) std::erase_if(salts, is_old);
  std::erase_if(by_first_block_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace baton::routing
