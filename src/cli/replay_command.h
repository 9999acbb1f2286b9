#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/replay/sweep.h"
#include "baton/sizing/offline.h"

// `baton replay`. Each function throws a Failure if a flag or a file cannot be used.
namespace baton::cli {

struct ReplayOptions {
  std::string trace;
  std::optional<std::string> model;
  replay::Sweep sweep;  // with no policy, all of them
  double transfer_us_per_token = 0;
  std::optional<double> fetch_us_per_token;
  double decode_us_per_token = 0;
  bool smallest = false;
  std::optional<std::string> scaler;  // one of sizing::kScalingRuleNames
  std::size_t context_tokens = sizing::ScalerSettings().context_tokens;
  bool json = false;
  std::optional<std::string> svg;
};

// Names between commas.
std::vector<routing::Policy> parse_policies(std::string_view text);

void run_replay(ReplayOptions options);

}  // namespace baton::cli
