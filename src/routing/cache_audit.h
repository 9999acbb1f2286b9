#pragma once

#include "baton/routing/router.h"

namespace baton::routing {

// Holds what we believe of one rank's cache against what the rank does.
class CacheAudit {
 public:
  using Alerts = std::array<bool, kAlertNames.size()>;

  const Alerts& alerts() const { return alerts_; }
  bool events_are_of_use() const {
    return !is_raised(Alert::events_silent) && !is_raised(Alert::block_size_mismatch);
  }
  // The share of a predicted hit to count on. Never 0, or we would not see it recover.
  double trust() const;

  void compare(std::size_t predicted_hit, std::size_t reported_hit);
  // How often it has announced new blocks.
  std::uint64_t announcements() const { return announcements_; }
  // The rank has computed blocks that it must announce. It may have done so before its reply came,
  // so `announcements_before` is the count from when the prompt was sent.
  void expect_events(std::uint64_t announcements_before, TimePoint now);
  void note_events(bool stored_blocks);
  void note_no_events() { set(Alert::no_events, true); }
  void note_other_block_size();

 private:
  bool is_raised(Alert alert) const { return alerts_.at(std::to_underlying(alert)); }
  void set(Alert alert, bool raised) { alerts_.at(std::to_underlying(alert)) = raised; }

  Alerts alerts_{};
  double delivered_ = 1;  // the recent share of predicted hits that came true
  std::uint64_t announcements_ = 0;
  std::size_t unannounced_prompts_ = 0;
  TimePoint silent_since_;
  std::size_t odd_batches_ = 0;  // in a row
};

}  // namespace baton::routing
