#pragma once

#include "baton/sizing/advice.h"

namespace baton::sizing {

// The sum of a request's times, each divided by its target.
inline double lateness_of(const Served& request, const Targets& targets) {
  const auto ratio = [](std::optional<double> time, std::optional<double> target) {
    return time && target ? *time / *target : 0;
  };
  return ratio(request.first_token, targets.first_token) +
         ratio(request.token_gap, targets.token_gap);
}

}  // namespace baton::sizing
