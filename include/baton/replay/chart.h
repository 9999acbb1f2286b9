#pragma once

#include <span>
#include <string>
#include <vector>

#include "baton/replay/sweep.h"

namespace baton::replay {

// As many as colours and dashes can tell apart.
inline constexpr std::size_t kMaxChartLines = 32;

// Enough speeds to draw a curve through this one.
std::vector<double> speeds_around(double speed);

// Mean and p99 time to first token against requests a second, with a line for each policy and
// fleet.
std::string to_svg(std::span<const Run> runs);

}  // namespace baton::replay
