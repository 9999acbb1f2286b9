#pragma once

#include <cstddef>

namespace baton::routing {

// The time that replies spend on decode ranks, and the part of it for which prefills on those ranks
// pause them. Times are in seconds, summed over the replies, and old ones fade.
class Pauses {
 public:
  // From `now` on, that many replies run.
  void note_running(std::size_t replies, double now);
  void add(double seconds) { paused_ += seconds; }
  // What a second of pause costs if `more` of them are added. It rises without bound as the pauses
  // near their share of the replies' time, so the prefills that gain the most get that share.
  double price(double more) const;

  void note_reply(double seconds, std::size_t tokens);
  // Between a reply's tokens.
  double usual_gap() const { return reply_seconds_ / reply_gaps_; }

 private:
  std::size_t replies_ = 0;
  double since_ = 0;
  double running_ = 0;
  double paused_ = 0;
  // They begin with a guess that weighs as much as one token.
  double reply_seconds_ = 0.02;
  double reply_gaps_ = 1;
};

}  // namespace baton::routing
