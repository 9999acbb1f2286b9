#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "baton/replay/scaler.h"

namespace baton::sizing {

using replay::Counts;
using replay::Served;
using replay::Targets;

// What the desired counts rest on.
enum class Basis {
  learning,     // too little has been seen, so they stay as they are
  no_workers,   // nothing can serve, so they stay as they are
  no_traffic,   // they go down to 1
  replay,       // a fleet of that size meets the targets
  unreachable,  // none does, and a larger one would do little better
};

inline constexpr std::array<std::string_view, 5> kBasisNames{"learning", "no_workers", "no_traffic",
                                                             "replay", "unreachable"};

inline std::string_view to_string(Basis basis) {
  return kBasisNames.at(std::to_underlying(basis));
}

// Shares from 0 to 1.
struct Figures {
  double within_targets = 0;  // of the requests
  double hit_rate = 0;        // of the prompt tokens
};

struct Advice {
  Basis basis = Basis::learning;
  std::string explanation = "No traffic has been replayed yet.";  // for an operator
  // Workers. A desired count of 0 means that there is no advice for that role: leave it out.
  Counts current;
  Counts desired;

  // Of the requests that were replayed: what they really got, and what the replay predicts for them
  // at the expected rate.
  std::optional<Figures> observed;
  std::optional<Figures> at_current;
  std::optional<Figures> at_desired;
  std::size_t replayed_requests = 0;
  double requests_per_second = 0;  // expected by the time that a new worker would be up
};

}  // namespace baton::sizing
