#include "traffic.h"

#include <algorithm>
#include <cmath>

namespace baton::routing {
namespace {

constexpr double kMemorySeconds = 120;
// A request whose hit saves this much counts in full as bound to its target.
constexpr double kBindingSeconds = 2;
// Longer than most turns of an agent take to come back.
constexpr double kUseSeconds = 90;
// The tokens in use are estimated from evenly spaced blocks, this many to a full cache.
constexpr std::size_t kSamplesPerCache = 180;

}  // namespace

double Traffic::to_rate(double now) const {
  // Just after the start there is less to remember.
  const double age = std::max(now - start_.value_or(now), 1.0);
  return std::exp((epoch_ - now) / kMemorySeconds) /
         (kMemorySeconds * -std::expm1(-age / kMemorySeconds));
}

void Traffic::note(const Sent& sent, double now) {
  if (!start_) start_ = now;
  // Keeps the weights from overflowing.
  if (now - epoch_ > 100 * kMemorySeconds) {
    const double fade = std::exp((std::exchange(epoch_, now) - now) / kMemorySeconds);
    seconds_sum_ *= fade;
    handoffs_sum_ *= fade;
    for (OfTarget& target : targets_) target.returns_sum *= fade;
  }
  const double weight = weight_at(now);
  seconds_sum_ += weight * sent.seconds;
  OfTarget& target = targets_[sent.target];
  target.returns_sum += weight * std::min(1.0, sent.saved_seconds / kBindingSeconds);
  if (2 * sent.hit > sent.prompt.tokens()) target.last_return = now;

  expire_uses(now);
  add_uses(sent, now);
}

void Traffic::note_return(std::size_t tokens, std::size_t copied) {
  // Some 200 requests shape the share.
  constexpr double kKept = 0.995;
  returned_tokens_ = kKept * returned_tokens_ + static_cast<double>(std::max(tokens, copied));
  copied_tokens_ = kKept * copied_tokens_ + static_cast<double>(copied);
}

void Traffic::note_handoff(const Sent& sent, double now) {
  handoffs_sum_ += weight_at(now);
  add_uses(sent, now);
}

double Traffic::weight_at(double now) const {
  return std::exp((now - epoch_) / kMemorySeconds);
}

void Traffic::add_uses(const Sent& sent, double now) {
  const std::size_t block_size = sent.prompt.smallest_block_size();
  if (block_size == 0) return;
  const auto hashes = sent.prompt.hashes(block_size);
  const std::size_t step = std::max<std::size_t>(
      static_cast<std::size_t>(sent.capacity_tokens) / kSamplesPerCache / block_size, 1);
  const auto tokens = static_cast<double>(step * block_size);
  const std::uint32_t generation = targets_[sent.target].generation;
  const std::uint64_t owner = std::uint64_t{generation} << 32 | sent.target;
  for (std::size_t block = step / 2; block < hashes.size(); block += step) {
    const std::uint64_t key = hashes[block] + owner;
    add_use({now, key, sent.target, generation, &OfTarget::used_tokens, tokens});
    if (block * block_size < sent.hit)
      add_use({now, ~key, sent.target, generation, &OfTarget::reused_tokens, tokens});
  }
}

void Traffic::add_use(const Use& use) {
  uses_.push_back(use);
  if (use_counts_[use.key]++ == 0) targets_[use.target].*use.total += use.tokens;
}

// Its uses stay until they expire, since finding them would take a pass over the whole fleet's.
void Traffic::forget(TargetId target) {
  targets_[target] = {.generation = targets_[target].generation + 1};
}

void Traffic::expire_uses(double now) {
  for (; !uses_.empty() && uses_.front().time < now - kUseSeconds; uses_.pop_front()) {
    const Use& use = uses_.front();
    if (--use_counts_[use.key] > 0) continue;
    use_counts_.erase(use.key);
    OfTarget& target = targets_[use.target];
    if (target.generation == use.generation) target.*use.total -= use.tokens;
  }
}

}  // namespace baton::routing
