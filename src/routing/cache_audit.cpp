#include "cache_audit.h"

#include <algorithm>

namespace baton::routing {
namespace {

// Five misses in a row raise the alert. Evictions between routing and prefill cause a few.
constexpr double kAuditMemory = 0.87;
constexpr double kRaiseBelow = 0.5;
constexpr double kClearAbove = 0.8;
constexpr double kLeastTrust = 0.1;
constexpr double kTrustWithoutEvents = 0.5;

constexpr std::size_t kOddBatches = 3;
constexpr std::size_t kSilentPrompts = 5;
constexpr auto kSilence = std::chrono::seconds(5);

}  // namespace

double CacheAudit::trust() const {
  const double of_hits = is_raised(Alert::hit_shortfall) ? std::max(delivered_, kLeastTrust) : 1;
  return std::min(of_hits, events_are_of_use() ? 1 : kTrustWithoutEvents);
}

void CacheAudit::compare(std::size_t predicted_hit, std::size_t reported_hit) {
  if (predicted_hit == 0) return;
  const double share = static_cast<double>(std::min(reported_hit, predicted_hit)) /
                       static_cast<double>(predicted_hit);
  delivered_ = kAuditMemory * delivered_ + (1 - kAuditMemory) * share;
  if (delivered_ < kRaiseBelow) set(Alert::hit_shortfall, true);
  if (delivered_ > kClearAbove) set(Alert::hit_shortfall, false);
}

void CacheAudit::expect_events(std::uint64_t announcements_before, TimePoint now) {
  if (announcements_ != announcements_before) return;
  if (unannounced_prompts_++ == 0) silent_since_ = now;
  if (unannounced_prompts_ >= kSilentPrompts && now - silent_since_ >= kSilence &&
      !is_raised(Alert::block_size_mismatch))
    set(Alert::events_silent, true);
}

// An engine may report a short block now and then.
void CacheAudit::note_other_block_size() {
  if (++odd_batches_ >= kOddBatches) set(Alert::block_size_mismatch, true);
}

void CacheAudit::note_events(bool stored_blocks) {
  if (!stored_blocks) return;
  ++announcements_;
  unannounced_prompts_ = odd_batches_ = 0;
  set(Alert::events_silent, false);
  set(Alert::block_size_mismatch, false);
}

}  // namespace baton::routing
