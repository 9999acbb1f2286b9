#include "backlog.h"

#include <utility>

namespace baton::routing {
namespace {

// An engine that batches ends several prompts at once, so only their sum has a time of its own.
constexpr double kSampleRequests = 4;
constexpr std::size_t kUntimedFollowers = 16;

}  // namespace

void Backlog::add(RequestId request, Estimate estimate, bool is_timed, double now) {
  add_unseen(estimate.seconds - estimate.tail, now);
  last_tail_ = estimate.tail;
  // One that was overtaken is stuck, and keeps nothing waiting.
  const bool follows_untimed =
      !running_.empty() && !running_.back().is_timed && !running_.back().overtaken;
  sent_since_untimed_ = is_timed ? sent_since_untimed_ + 1 : 0;
  // Or a rank that is never idle would never be learned from again.
  const bool is_long_past = sent_since_untimed_ > running_.size() + kUntimedFollowers;
  running_.push_back({.request = request,
                      .estimate = estimate,
                      .sent = now,
                      .due = free_at_ + estimate.tail,
                      .others = running_.size(),
                      .is_timed = is_timed && (!follows_untimed || is_long_past)});
}

double Backlog::seconds() const {
  double sum = 0;
  for (const Running& each : running_) sum += each.estimate.seconds;
  return sum;
}

double Backlog::first_due() const {
  const auto first = std::ranges::find(running_, false, &Running::overtaken);
  return first == running_.end() ? free_at_ : first->due;
}

Backlog::Lesson Backlog::complete(RequestId request, const PrefillWork& work, double now) {
  const auto found = std::ranges::find(running_, request, &Running::request);
  if (found == running_.end()) return {};
  const double computed = now - found->estimate.tail;
  // One with a long tail can end after one that it ran before, whose time has then held its own.
  const bool in_order = !found->overtaken;
  double sent = found->sent;
  for (auto earlier = running_.begin(); earlier != found; ++earlier) {
    if (!std::exchange(earlier->overtaken, true) && earlier->is_timed)
      sent = std::min(sent, earlier->sent);
  }
  const double began = std::max(sent, in_order ? computed_until_ : computed);
  const bool overtakes = found != running_.begin();
  const Completed before = std::exchange(last_, {*found, work, began, now, in_order && !overtakes});
  auto later = running_.erase(found);
  if (in_order) {
    // Those that it overtook do not keep the rank busy.
    free_at_ = computed_until_ = std::max(computed, computed_until_);
    for (; later != running_.end(); ++later)
      add_unseen(later->estimate.seconds - later->estimate.tail, later->sent);
  }
  if (running_.empty()) free_at_ = std::min(free_at_, now);

  const Running& own = last_.running;
  const bool is_late = now - own.sent > 2 * (own.due - own.sent);
  if (is_late) {
    proven_size_ = std::min(proven_size_, own.others / 2 + 1);
  } else if (now - own.sent < 1.25 * own.estimate.seconds) {
    proven_size_ = std::max(proven_size_, own.others + 1);
  }

  if (!own.is_timed) {
    gathered_ = {};
    return {};
  }
  Lesson lesson{.pair = pair_of(before, last_),
                .has_queued = is_late && last_.in_turn && own.sent < before.ended};
  gathered_.work.add(work);
  gathered_.seconds += std::max(0.0, now - began);
  // The time of one that was overtaken is in the sum already, so its work must be too.
  const double enough = overtakes ? 8 * kSampleRequests : kSampleRequests;
  if (running_.empty() || gathered_.work.requests >= enough)
    lesson.sample = std::exchange(gathered_, {});
  return lesson;
}

std::optional<Backlog::Pair> Backlog::pair_of(const Completed& first, const Completed& second) {
  const auto [seconds, tail] = first.running.estimate;
  const bool start_is_known =
      first.running.is_timed && first.began - first.running.sent <= seconds / 4;
  const double head_start = first.ended - second.running.sent;
  const bool sent_early = head_start >= std::min(tail + 0.3 * seconds, 0.9 * seconds);
  if (!start_is_known || !sent_early || !first.in_turn || !second.in_turn) return std::nullopt;
  return Pair{first.work, second.work, second.ended - first.began};
}

void Backlog::mark_untimed(RequestId request) {
  const auto found = std::ranges::find(running_, request, &Running::request);
  if (found != running_.end()) found->is_timed = false;
}

void Backlog::abandon(RequestId request) {
  const auto found = std::ranges::find(running_, request, &Running::request);
  if (found == running_.end()) return;
  // The time of one that was overtaken has been given back already.
  if (!found->overtaken) free_at_ -= found->estimate.seconds - found->estimate.tail;
  running_.erase(found);
  // The next one's time would hold part of this one's.
  gathered_ = {};
  if (!running_.empty()) running_.front().is_timed = false;
}

}  // namespace baton::routing
