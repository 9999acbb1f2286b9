#pragma once

#include <array>
#include <cstddef>

#include "baton/routing/survey.h"

namespace baton::routing {

// What the time of one or more prefills depends on.
struct PrefillWork {
  double requests = 0;
  double tokens = 0;     // those that are not cached
  double attention = 0;  // pairs of such a token and one before it
  double moved = 0;      // the tokens that the hand-off moves
  double fetched = 0;    // the cached tokens that come from another rank

  static PrefillWork of(double prompt_tokens, double cached_tokens) {
    const double tokens = prompt_tokens - cached_tokens;
    return {1, tokens, tokens * (prompt_tokens + cached_tokens) / 2};
  }

  void add(const PrefillWork& more) {
    requests += more.requests;
    tokens += more.tokens;
    attention += more.attention;
    moved += more.moved;
    fetched += more.fetched;
  }
};

// How long a prefill takes on a typical worker of the fleet. It is a least-squares fit to the times
// that were seen, in which old ones fade.
class PrefillModel {
 public:
  PrefillModel();

  double transfer_seconds(const PrefillWork& work) const { return rates_[3] * work.moved; }
  // With the transfer.
  double total_seconds(const PrefillWork& work) const {
    return seconds(work) + transfer_seconds(work);
  }
  // Of fetching and computing.
  double seconds(const PrefillWork& work) const {
    return rates_[0] * work.requests + rates_[1] * work.tokens + rates_[2] * work.attention +
           rates_[4] * work.fetched;
  }
  double seconds_per_request() const { return rates_[0]; }
  double seconds_per_token() const { return rates_[1]; }
  // Of a worker that takes `factor` times as long as the typical one.
  PrefillSpeed speed(double factor) const {
    return {factor * rates_[0], factor * rates_[1], factor * rates_[2], factor * rates_[3],
            factor * rates_[4]};
  }

  // Whether it has seen enough to call a time implausible.
  bool is_settled() const { return samples_ >= 5; }

  void learn(const PrefillWork& work, double seconds);

 private:
  using Vector = std::array<double, 5>;

  Vector rates_;
  std::array<Vector, 5> squares_{};  // the sums of the normal equations
  Vector products_{};
  std::size_t samples_ = 0;
};

// The share of a prefill's time, beside its transfer, that can pass while the next one runs: the
// network's, or all of it on a worker that serves side by side. A router that sends one prompt at a
// time would never see it, so now and then one is sent early.
class TailShare {
 public:
  double share() const { return share_; }
  // Called for each chance to send a prompt early.
  bool wants_probe();
  // Two prefills that would take `first` and `second` seconds alone took `together`.
  void learn(double first, double second, double together);
  // A share that is too high sends prompts so early that no pair comes to correct it.
  void doubt();

 private:
  void update();

  double share_ = 0;
  double saved_sum_ = 0;
  double seconds_sum_ = 0;
  std::size_t pairs_wanted_ = 8;  // before it stops probing at every chance
  std::size_t tries_ = 0;
  std::size_t chances_ = 0;
};

// How many times as long as the typical worker one worker takes.
class Slowness {
 public:
  double factor() const { return factor_; }
  // 1 within the noise. Or, at low load, the worker that is faster by a hair would get everything.
  double noticeable_factor() const;
  // One stall must not make a worker look slow for long, so a time far above the usual is cut.
  double plausible(double typical_seconds, double seconds) const;
  void learn(double typical_seconds, double seconds);
  // Moves the factor towards 1, so that a worker that we avoid gets tried again.
  void fade();

 private:
  void update();

  double factor_ = 1;
  double typical_sum_ = 0;
  double actual_sum_ = 0;
};

}  // namespace baton::routing
