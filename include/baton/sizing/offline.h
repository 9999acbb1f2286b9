#pragma once

#include <array>
#include <string_view>

#include "baton/replay/sweep.h"

// What `baton replay` can ask about a fleet's size.
namespace baton::sizing {

// The fleet with the fewest ranks that meets the scenario's targets, among those with its roles. If
// none does, one that comes nearly as close as any.
replay::Run smallest_fleet(const replay::Trace& trace, replay::Scenario scenario);

enum class ScalingRule {
  baton,         // the daemon's own advice
  dynamo,        // the default of NVIDIA Dynamo's planner
  dynamo_eager,  // the same, without waiting for its last change to take effect
};

inline constexpr std::array<std::string_view, 3> kScalingRuleNames{"baton", "dynamo",
                                                                   "dynamo_eager"};

struct ScalerSettings {
  ScalingRule rule = ScalingRule::baton;
  std::size_t context_tokens = 131'072;  // the model's, by which Dynamo measures a queue
};

// The scenario's fleet is that at the start. For Dynamo it is also the smallest allowed.
replay::Run follow_scaler(const replay::Trace& trace, const replay::Scenario& scenario,
                          const ScalerSettings& settings);

}  // namespace baton::sizing
