#pragma once

#include "baton/sizing/sizer.h"

#include "stabilizer.h"
#include "workload.h"

namespace baton::sizing {

// Makes all the decisions of sizing, for the daemon and for `baton replay`. It reads no clock and
// starts no thread.
class Advisor {
 public:
  // `startup` is how long a new worker takes to come up.
  explicit Advisor(Duration startup) : startup_(startup) {}

  void note(const Served& request) { window_.add(request); }
  // Some requests were not noted, so the rate is higher than it looks.
  void note_loss() { has_lost_requests_ = true; }

  // `before_replay` runs between replays. It may call `note`, or throw to give up the review.
  Advice review(const Sizer::Settings& settings, const routing::Survey& survey, TimePoint now,
                const std::function<void()>& before_replay = {});
  // Until the next review.
  Duration interval() const;

 private:
  class Trials;
  struct Need {
    Counts workers;
    bool passes = false;  // if not, no fleet that was tried does
    bool waits = false;   // more are needed, but a count has only just fallen
  };

  std::optional<Advice> without_replay(const routing::Survey& survey, TimePoint now);
  Need find_size(Trials& trials, const Counts& least, const routing::Survey& survey,
                 TimePoint now) const;
  bool starts_afresh(const Sizer::Settings& settings) const;
  void propose(const Sizer::Settings& settings, const Counts& needed, TimePoint now);

  Duration startup_;
  Window window_;
  Stabilizer stabilizer_;
  std::optional<TimePoint> first_review_;
  bool has_answer_ = false;  // the counts are more than a copy of the fleet's
  bool is_young_ = true;
  bool has_lost_requests_ = false;
};

}  // namespace baton::sizing
