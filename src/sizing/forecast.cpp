#include "forecast.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace baton::sizing {
namespace {

// Rates are taken over this long, about the time that a worker needs to start.
constexpr double kRateSeconds = 120;
// A trend is a line through shorter spans. It takes few to see a quick one, and more for a slow
// one.
constexpr double kTrendStepSeconds = 30;
constexpr std::size_t kQuickTrendSteps = 12;
constexpr std::size_t kSlowTrendSteps = 24;
constexpr std::size_t kLeastTrendSteps = 6;
// It counts if its slope is this many standard errors.
constexpr double kClearChange = 3;
// A line through a sudden step would promise more of the same.
constexpr double kMostGrowth = 1.5;

double count_between(std::span<const double> arrivals, double begin, double end) {
  return static_cast<double>(std::ranges::upper_bound(arrivals, end) -
                             std::ranges::lower_bound(arrivals, begin));
}

double rate_before(std::span<const double> arrivals, double end, double seconds) {
  seconds = std::min(seconds, end);
  return count_between(arrivals, end - seconds, end) / seconds;
}

struct Trend {
  double rate;   // at the end
  double slope;  // a second
};

// Nothing unless the rate clearly rises or falls.
std::optional<Trend> find_trend(std::span<const double> arrivals, double end,
                                std::size_t most_steps) {
  const std::size_t steps = std::min(most_steps, static_cast<std::size_t>(end / kTrendStepSeconds));
  if (steps < kLeastTrendSteps) return std::nullopt;
  const auto count = static_cast<double>(steps);
  const double middle = end - count * kTrendStepSeconds / 2;
  const double mean = rate_before(arrivals, end, count * kTrendStepSeconds);
  double time_squares = 0;
  double rate_squares = 0;
  double products = 0;
  for (std::size_t step = 0; step < steps; ++step) {
    const double until = end - static_cast<double>(step) * kTrendStepSeconds;
    const double time = until - kTrendStepSeconds / 2 - middle;
    const double rate = rate_before(arrivals, until, kTrendStepSeconds) - mean;
    time_squares += time * time;
    rate_squares += rate * rate;
    products += time * rate;
  }
  const double slope = products / time_squares;
  // Counts vary at least as much as random arrivals would make them.
  const double residual =
      std::max((rate_squares - slope * products) / (count - 2), mean / kTrendStepSeconds);
  const double error = std::sqrt(residual / time_squares);
  if (std::abs(slope) <= kClearChange * error) return std::nullopt;
  return Trend{mean + slope * (end - middle), slope};
}

}  // namespace

double forecast_rate(std::span<const double> arrivals, double end, double lead) {
  // A jump shows first in a short span, whose count may be high by chance.
  const double count = count_between(arrivals, end - kTrendStepSeconds, end);
  const double least =
      std::max((count - kClearChange * std::sqrt(count)) / kTrendStepSeconds, 1 / kRateSeconds);
  const double recent = rate_before(arrivals, end, kRateSeconds);
  auto trend = find_trend(arrivals, end, kQuickTrendSteps);
  if (!trend) trend = find_trend(arrivals, end, kSlowTrendSteps);
  if (!trend) {
    const double longer = rate_before(arrivals, end, kQuickTrendSteps * kTrendStepSeconds);
    // A short span alone would move the rate by chance.
    const double chance = std::sqrt(recent / kRateSeconds);
    return std::max({least, longer, recent - chance});
  }
  // A fall counts as far as it has come.
  if (trend->slope < 0)
    return std::max(
        least,
        std::min(recent, std::max(trend->rate, rate_before(arrivals, end, 2 * kTrendStepSeconds))));
  const double ahead = std::min(trend->rate + trend->slope * lead,
                                kMostGrowth * rate_before(arrivals, end, 2 * kTrendStepSeconds));
  return std::max({least, recent, ahead});
}

std::vector<double> at_steady_rate(std::span<const double> arrivals, double end, double rate) {
  std::vector<double> times;
  if (arrivals.empty()) return times;
  times.reserve(arrivals.size());
  const double begin = arrivals.front();
  const double spans = std::max(1.0, std::round((end - begin) / kRateSeconds));
  const double width = std::max(end - begin, 1e-3) / spans;
  const auto span_of = [&](double time) {
    return std::min(std::floor((time - begin) / width), spans - 1);
  };
  while (times.size() < arrivals.size()) {
    const std::span<const double> rest = arrivals.subspan(times.size());
    const double span = span_of(rest.front());
    const auto count = std::ranges::upper_bound(rest, span, {}, span_of) - rest.begin();
    const auto before = static_cast<double>(times.size());
    for (const double time : rest.first(count)) {
      const double part = (time - begin) / width - span;
      times.push_back((before + part * static_cast<double>(count)) / rate);
    }
  }
  return times;
}

}  // namespace baton::sizing
