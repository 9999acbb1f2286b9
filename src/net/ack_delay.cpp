#include "baton/net/ack_delay.h"

#include <algorithm>
#include <utility>

namespace baton::net {
namespace {

// After this the socket may have gone back.
constexpr Duration kAckPause = std::chrono::milliseconds(35);
constexpr std::size_t kReadsBeforeTrial = 8;
constexpr int kTrialReads = 3;

}  // namespace

bool AckTrials::may_begin(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  if (has_passed_) return true;
  if (now < next_) return false;
  next_ = now + wait_;
  wait_ = std::min<Duration>(8 * wait_, std::chrono::hours(1));
  return true;
}

void AckTrials::note_pass() {
  const std::scoped_lock lock(mutex_);
  has_passed_ = true;
  wait_ = kFirstWait;
}

void AckTrials::note_failure(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_passed_, false)) next_ = now + wait_;
}

std::optional<bool> AckDelay::on_read(std::size_t frames, TimePoint now) {
  const bool follows_pause = now - std::exchange(last_read_, now) >= kAckPause;
  // Frames that were held back come late, or come together.
  if (trial_reads_left_ > 0 && (follows_pause || frames > 1)) {
    trials_.note_failure(now);
    quick_reads_ = trial_reads_left_ = 0;
    return delays_ = false;
  }
  if (trial_reads_left_ == 1) trials_.note_pass();
  if (trial_reads_left_ > 0) --trial_reads_left_;
  if (follows_pause) delays_ = false;
  quick_reads_ = follows_pause || frames > 1 ? 0 : quick_reads_ + 1;

  const bool is_due = quick_reads_ > 0 && quick_reads_ % kReadsBeforeTrial == 0;
  if (delays_ || !is_due || !trials_.may_begin(now)) return std::nullopt;
  trial_reads_left_ = kTrialReads;
  return delays_ = true;
}

}  // namespace baton::net
