#include "backlog.h"

#include <utility>

namespace baton::routing {
namespace {

// An engine that batches ends several prompts at once, so only their sum has a time of its own.
constexpr double kSampleRequests = 4;

}  // namespace

void Backlog::add(RequestId request, double seconds, bool timely, double now) {
  add_unseen(seconds, now);
  timely = timely &&
           (running_.empty() || running_.back().timely || running_.back().sent < last_completion_);
  running_.push_back({request, seconds, now, timely});
}

std::optional<Backlog::Sample> Backlog::complete(RequestId request, const PrefillWork& work,
                                                 double now) {
  const auto found = std::ranges::find(running_, request, &Running::request);
  if (found == running_.end()) return std::nullopt;
  const Running done = *found;
  // Those that it overtook are stuck on something else, and do not keep the rank busy.
  free_at_ = now;
  for (auto later = running_.erase(found); later != running_.end(); ++later)
    free_at_ += later->seconds;

  const double began = std::max(done.sent, std::exchange(last_completion_, now));
  if (!done.timely) {
    gathered_ = {};
    return std::nullopt;
  }
  gathered_.work.add(work);
  gathered_.seconds += std::max(0.0, now - began);
  if (!running_.empty() && gathered_.work.requests < kSampleRequests) return std::nullopt;
  return std::exchange(gathered_, {});
}

void Backlog::abandon(RequestId request) {
  const auto found = std::ranges::find(running_, request, &Running::request);
  if (found == running_.end()) return;
  free_at_ -= found->seconds;
  running_.erase(found);
  spoil_timing();
}

void Backlog::spoil_timing() {
  gathered_ = {};
  if (!running_.empty()) running_.front().timely = false;
}

}  // namespace baton::routing
