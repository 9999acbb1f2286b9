#pragma once

#include "baton/replay/simulation.h"

#include "search.h"
#include "window.h"

namespace baton::sizing {

// A window's latest requests as a trace at the expected rate, with the rule that judges a fleet.
class Workload {
 public:
  // `lead` is how far ahead to look.
  Workload(const Window& window, const replay::Scenario& scenario, TimePoint now, Duration lead);

  // `load` multiplies the expected rate. Ranks of `before` that `ranks` lacks are removed, with
  // their caches, just as the judged requests begin.
  Trial replay(const Counts& ranks, double load, const Counts& before = {}) const;

  std::size_t requests() const { return limits_.size(); }
  double rate() const { return rate_; }
  bool is_growing() const { return is_growing_; }
  // The shares of requests that would miss each target even with a rank to themselves.
  double slow_prompts() const { return slow_prompts_; }
  double slow_replies() const { return slow_replies_; }
  // Whether those alone are more than the targets allow.
  bool is_unreachable() const { return bound_to_miss_ > 1 - Targets::kShare; }

  const Figures& observed() const { return observed_; }
  // Whether the real fleet has clearly failed the latest requests, whatever a replay says.
  bool has_missed_lately() const { return has_missed_lately_; }

 private:
  using Entries = std::vector<const Window::Entry*>;

  // Returns what each request would get with a rank to itself.
  std::vector<Served> make_trace(const Entries& entries, std::span<const double> times);
  void set_limits(std::span<const Served> at_best, std::size_t judged);
  bool overloads_decode(const Counts& ranks, double load) const;
  void note_observed(std::span<const Window::Entry* const> judged, TimePoint end);

  replay::Scenario scenario_;
  replay::Trace trace_;
  double rate_ = 0;
  bool is_growing_ = false;
  double busiest_rate_ = 0;  // at which a part of the trace really came
  // Of the trace's last requests. Those before them only fill the queues.
  std::vector<Targets> limits_;
  double slow_prompts_ = 0;
  double slow_replies_ = 0;
  double bound_to_miss_ = 0;
  Figures observed_;
  bool has_missed_lately_ = false;
};

}  // namespace baton::sizing
