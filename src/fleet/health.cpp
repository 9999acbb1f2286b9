#include "health.h"

#include <algorithm>

namespace baton::fleet {
namespace {

using namespace std::chrono_literals;

constexpr int kAnswersToRejoin = 2;
constexpr int kMostDoublings = 5;

}  // namespace

std::optional<Health::Leave> Health::judge(const Probe& probe, TimePoint now) {
  answers_to_join_ = kAnswersToRejoin;
  if (std::max(probe.failed_requests, probe.failed_handoffs) >= kResultsToLeave) {
    // After a long time in service, the back-off starts over.
    if (now - joined_ > 1h) times_stuck_ = 0;
    rests_until_ = now + first_rest_ * (1 << std::min(times_stuck_++, kMostDoublings));
    if (probe.failed_requests < kResultsToLeave) {
      return Leave{
          fmt::format("its hand-offs fail: {} did, with partners that work with others; "
                      "check its transfer settings",
                      probe.failed_handoffs)};
    }
    return Leave{fmt::format("it is stuck: {} requests failed on it, with no output between them",
                             probe.failed_requests),
                 true};
  }

  // A shortage of our own says nothing of the worker.
  if (!probe.outcome && probe.outcome.error().kind == ErrorKind::unavailable) return std::nullopt;
  const bool is_only_busy = probe.went_unanswered && probe.gave_output;
  misses_ = probe.outcome || is_only_busy ? 0 : misses_ + 1;
  was_refused_ =
      misses_ > 0 && !probe.went_unanswered && probe.outcome.error().kind == ErrorKind::unreachable;
  if (misses_ < kResultsToLeave) return std::nullopt;
  // One that refuses probes may be finishing its requests before it stops.
  return Leave{probe.outcome.error().message, probe.went_unanswered};
}

bool Health::may_join(const Probe& probe, TimePoint now) {
  if (!probe.outcome) {
    answers_to_join_ = kAnswersToRejoin;
    // It is being restarted, which cures it.
    if (probe.outcome.error().kind == ErrorKind::unreachable) rests_until_ = {};
    return false;
  }
  answers_to_join_ = std::max(answers_to_join_ - 1, 0);
  if (answers_to_join_ > 0 || now < rests_until_) return false;
  misses_ = 0;
  was_refused_ = false;
  joined_ = now;
  return true;
}

}  // namespace baton::fleet
