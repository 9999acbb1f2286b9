#pragma once

#include "baton/sizing/advice.h"
#include "baton/sizing/offline.h"

namespace baton::sizing {

// The default rule of NVIDIA Dynamo's planner, for comparison. Every 5 s it adds a rank to a role
// if any of them is overloaded, and removes one if all are lightly loaded.
class DynamoScaler final : public replay::Scaler {
 public:
  DynamoScaler(const ScalerSettings& settings, const Counts& least)
      : settings_(settings), least_(least) {}

  Counts decide(const replay::FleetView& fleet, TimePoint now) override;
  Duration interval() const override { return std::chrono::seconds(5); }

 private:
  ScalerSettings settings_;
  Counts least_;
};

}  // namespace baton::sizing
