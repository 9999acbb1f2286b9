#include "axis.h"

#include <algorithm>
#include <cmath>

namespace baton::replay {
namespace {

constexpr double kMostSteps = 8;

// Never empty, so that an axis has a length.
std::pair<double, double> range_of(std::span<const double> values) {
  if (values.empty()) return {1, 10};
  const auto [low, high] = std::ranges::minmax(values);
  if (high - low > 1e-3 * high) return {low, high};
  return high > 0 ? std::pair(low / 2, high * 2) : std::pair(0.0, 1.0);
}

// 1, 2 and 5 times each power of ten, from below `low` to above `high`.
std::vector<double> round_numbers(double low, double high, bool powers_only = false) {
  std::vector<double> numbers;
  for (auto power = static_cast<int>(std::floor(std::log10(low))) - 1;; ++power) {
    for (const double digit : {1, 2, 5}) {
      if (powers_only && digit != 1) continue;
      const double number = digit * std::pow(10, power);
      if (number <= low) numbers.clear();
      numbers.push_back(number);
      if (number >= high) return numbers;
    }
  }
}

}  // namespace

Axis Axis::linear(std::span<const double> values, double first_pixel, double last_pixel) {
  const auto [low, high] = range_of(values);
  const double least_step = (high - low) / kMostSteps;
  const double step = round_numbers(least_step, least_step).back();
  Axis axis(false, first_pixel, last_pixel);
  const auto last = std::lround(std::ceil(high / step));
  for (auto i = std::lround(std::floor(low / step)); i <= last; ++i) {
    axis.ticks_.push_back(static_cast<double>(i) * step);
  }
  return axis;
}

Axis Axis::logarithmic(std::span<const double> values, double first_pixel, double last_pixel) {
  const auto [low, high] = range_of(values);
  Axis axis(true, first_pixel, last_pixel);
  axis.ticks_ = round_numbers(low, high, high / low > 1e4);
  return axis;
}

double Axis::pixel(double value) const {
  const auto place = [this](double number) { return is_logarithmic_ ? std::log(number) : number; };
  const double share =
      (place(value) - place(ticks_.front())) / (place(ticks_.back()) - place(ticks_.front()));
  return std::lerp(first_pixel_, last_pixel_, share);
}

}  // namespace baton::replay
