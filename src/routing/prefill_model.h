#pragma once

#include <array>
#include <cstddef>

namespace baton::routing {

// What the time of one or more prefills depends on.
struct PrefillWork {
  double requests = 0;
  double tokens = 0;     // those that are not cached
  double attention = 0;  // pairs of such a token and one before it

  static PrefillWork of(double prompt_tokens, double cached_tokens) {
    const double tokens = prompt_tokens - cached_tokens;
    return {1, tokens, tokens * (prompt_tokens + cached_tokens) / 2};
  }

  void add(const PrefillWork& more) {
    requests += more.requests;
    tokens += more.tokens;
    attention += more.attention;
  }
};

// How long a prefill takes on a typical worker of the fleet. It is a least-squares fit to the times
// that were seen, in which old ones fade.
class PrefillModel {
 public:
  PrefillModel();

  double seconds(const PrefillWork& work) const {
    return rates_[0] * work.requests + rates_[1] * work.tokens + rates_[2] * work.attention;
  }
  double seconds_per_request() const { return rates_[0]; }
  double seconds_per_token() const { return rates_[1]; }

  void learn(const PrefillWork& work, double seconds);

 private:
  using Vector = std::array<double, 3>;

  Vector rates_;
  std::array<Vector, 3> squares_{};  // the sums of the normal equations
  Vector products_{};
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

 private:
  double factor_ = 1;
  double typical_sum_ = 0;
  double actual_sum_ = 0;
  std::size_t samples_ = 0;
};

}  // namespace baton::routing
