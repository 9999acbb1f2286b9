#include "pauses.h"

#include <cmath>

namespace baton::routing {
namespace {

constexpr double kPauseMemorySeconds = 300;
constexpr double kMostPausedShare = 0.045;
// So that the first turns after a quiet time need not wait for a share to be earned.
constexpr double kFreeSeconds = 0.5;
// A pause is spread over a reply that the client is already reading, so it costs less than a wait.
constexpr double kLowestPrice = 0.3;
// Some 50 replies shape the usual gap.
constexpr double kReplyMemory = 0.98;

}  // namespace

void Pauses::note_running(std::size_t replies, double now) {
  if (replies == replies_ && now - since_ < 1) return;
  const double kept = std::exp(std::min(0.0, since_ - now) / kPauseMemorySeconds);
  running_ = kept * running_ + static_cast<double>(replies_) * kPauseMemorySeconds * (1 - kept);
  paused_ *= kept;
  replies_ = replies;
  since_ = now;
}

double Pauses::price(double more) const {
  const double left = 1 - (paused_ + more) / (kMostPausedShare * running_ + kFreeSeconds);
  return left > 0 ? kLowestPrice / left : HUGE_VAL;
}

void Pauses::note_reply(double seconds, std::size_t tokens) {
  if (tokens < 2) return;
  reply_seconds_ = kReplyMemory * reply_seconds_ + seconds;
  reply_gaps_ = kReplyMemory * reply_gaps_ + static_cast<double>(tokens - 1);
}

}  // namespace baton::routing
