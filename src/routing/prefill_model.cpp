#include "prefill_model.h"

#include <algorithm>

namespace baton::routing {
namespace {

// Until something has been seen. It is the right size for a GPU, and no more than that.
// A fetch is guessed to be quicker than any computing, or on a fast engine it would never be tried.
constexpr std::array<double, 5> kFirstGuess{0.02, 5e-5, 0, 0, 1e-6};
// The guess weighs as much as one small sample of each kind of work. It only settles what the
// samples leave open, as when all prompts have one length.
constexpr std::array<double, 5> kGuessWork{1, 300, 3e6, 1000, 1000};
constexpr double kGuessWeight = 1e-4;

// A token is never free, or a cache hit would be worth nothing where latency hides the prefill.
// Nor is a fetched one, or prefixes would be copied about to save a wait of a few milliseconds.
constexpr std::array<double, 5> kLowest{0, 2e-6, 0, 0, 1e-6};

// Some 500 samples shape the fleet's model, and some 20 a worker's factor.
constexpr double kModelMemory = 0.998;
constexpr double kFactorMemory = 0.95;
constexpr int kSweeps = 50;

}  // namespace

PrefillModel::PrefillModel() : rates_(kFirstGuess) {}

void PrefillModel::learn(const PrefillWork& work, double seconds) {
  ++samples_;
  const Vector x{work.requests, work.tokens, work.attention, work.moved, work.fetched};
  // Errors grow with the work, so a long prompt must not drown the short ones.
  const double weight = 1 / (work.tokens + work.fetched / 10 + 500);
  for (std::size_t i = 0; i < x.size(); ++i) {
    products_[i] = kModelMemory * products_[i] + weight * x[i] * seconds;
    for (std::size_t j = 0; j < x.size(); ++j)
      squares_[i][j] = kModelMemory * squares_[i][j] + weight * x[i] * x[j];
  }

  // Solving for one rate at a time makes it easy to keep each above its lowest.
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double guess = kGuessWeight * kGuessWork[i] * kGuessWork[i];
      double rest = products_[i] + guess * kFirstGuess[i];
      for (std::size_t j = 0; j < x.size(); ++j) rest -= j == i ? 0 : squares_[i][j] * rates_[j];
      rates_[i] = std::max(kLowest[i], rest / (squares_[i][i] + guess));
    }
  }
}

double Slowness::plausible(double typical_seconds, double seconds) const {
  return std::min(seconds, 3 * factor_ * typical_seconds + 0.05);
}

double Slowness::noticeable_factor() const {
  constexpr double kNoise = 1.15;
  return factor_ > 1 / kNoise && factor_ < kNoise ? 1 : factor_;
}

void Slowness::learn(double typical_seconds, double seconds) {
  typical_sum_ = kFactorMemory * typical_sum_ + typical_seconds;
  actual_sum_ = kFactorMemory * actual_sum_ + seconds;
  update();
}

void Slowness::fade() {
  constexpr double kKept = 0.98;
  typical_sum_ *= kKept;
  actual_sum_ *= kKept;
  update();
}

void Slowness::update() {
  // Keeps the jitter of a few tiny prefills from passing for a difference in speed.
  constexpr double kSecondsOfDoubt = 1;
  factor_ = (actual_sum_ + kSecondsOfDoubt) / (typical_sum_ + kSecondsOfDoubt);
}

bool TailShare::wants_probe() {
  constexpr std::size_t kChancesPerProbe = 32;
  // Not every probe gives a pair to learn from.
  const bool eager = pairs_wanted_ > 0 && ++tries_ <= 4 * kChancesPerProbe;
  return eager || ++chances_ % kChancesPerProbe == 0;
}

void TailShare::doubt() {
  saved_sum_ *= 0.8;
  update();
}

void TailShare::update() {
  // Noise and batching alone give about this much.
  constexpr double kNoticeable = 0.3;
  share_ = saved_sum_ > kNoticeable * seconds_sum_ ? saved_sum_ / seconds_sum_ : 0;
}

void TailShare::learn(double first, double second, double together) {
  constexpr double kMemory = 0.95;
  const double saved = std::clamp(first + second - together, -first / 2, first);
  // What is much more than we knew of is worth another look at once.
  if (saved > (share_ + 0.5) * first) {
    pairs_wanted_ = 3;
    tries_ = 0;
  } else if (pairs_wanted_ > 0) {
    --pairs_wanted_;
  }
  // Less than nothing only shows that the prefills took longer than we thought.
  saved_sum_ = std::max(0.0, kMemory * saved_sum_ + saved);
  seconds_sum_ = kMemory * seconds_sum_ + first;
  update();
}

}  // namespace baton::routing
