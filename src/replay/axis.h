#pragma once

#include <span>
#include <vector>

namespace baton::replay {

// Round ticks that enclose some values, laid out between two pixels.
class Axis {
 public:
  static Axis linear(std::span<const double> values, double first_pixel, double last_pixel);
  // The values must be above zero.
  static Axis logarithmic(std::span<const double> values, double first_pixel, double last_pixel);

  const std::vector<double>& ticks() const { return ticks_; }
  double pixel(double value) const;

 private:
  Axis(bool is_logarithmic, double first_pixel, double last_pixel)
      : is_logarithmic_(is_logarithmic), first_pixel_(first_pixel), last_pixel_(last_pixel) {}

  bool is_logarithmic_;
  double first_pixel_;
  double last_pixel_;
  std::vector<double> ticks_;  // at least two
};

}  // namespace baton::replay
