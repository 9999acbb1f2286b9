#pragma once

#include <memory>
#include <optional>

#include "baton/base/clock.h"
#include "baton/routing/block_hash.h"

namespace baton::replay {

// A request that has ended, on a real fleet or a simulated one.
struct Served {
  TimePoint arrival;
  TimePoint end;
  std::shared_ptr<const routing::PromptBlocks> prompt;  // never null
  std::size_t output_tokens = 0;
  // The fleet refused or failed it, so `output_tokens` is less than it asked for.
  bool failed = false;
  // What it got, where that is known. Times are in seconds.
  std::optional<std::size_t> cached_tokens;
  std::optional<double> first_token;  // from its arrival
  std::optional<double> token_gap;    // the mean over its reply
};

// In seconds.
struct Targets {
  // They are met if this share of the requests is within both.
  static constexpr double kShare = 0.95;

  std::optional<double> first_token;
  std::optional<double> token_gap;

  bool any() const { return first_token || token_gap; }
  bool met_by(const Served& request) const {
    const auto exceeds = [](std::optional<double> time, std::optional<double> target) {
      return time && target && *time > *target;
    };
    return !request.failed && !exceeds(request.first_token, first_token) &&
           !exceeds(request.token_gap, token_gap);
  }
};

}  // namespace baton::replay
