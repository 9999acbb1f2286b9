#pragma once

#include <span>
#include <vector>

// Arrivals are sorted times in seconds, of all requests from time 0 up to `end`.
namespace baton::sizing {

// The requests a second to plan for: the recent rate, or where a clear rise would take that in
// `lead` seconds. It never counts on a fall to go on.
double forecast_rate(std::span<const double> arrivals, double end, double lead);

// The times at which these requests would come if `rate` had held all along. Bursts shorter than a
// scaler can follow are kept.
std::vector<double> at_steady_rate(std::span<const double> arrivals, double end, double rate);

}  // namespace baton::sizing
