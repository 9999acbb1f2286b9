#include "dynamo_scaler.h"

#include <algorithm>

namespace baton::sizing {
namespace {

enum class Pressure { low, fine, high };

Pressure pressure_on(const replay::FleetView::Rank& rank, std::size_t context_tokens) {
  if (rank.role == Role::prefill) {
    if (rank.queued_tokens >= context_tokens) return Pressure::high;
    return 10 * rank.queued_tokens < context_tokens ? Pressure::low : Pressure::fine;
  }
  const std::size_t tokens = rank.kv_tokens + (rank.role == Role::both ? rank.queued_tokens : 0);
  if (tokens > rank.capacity_tokens) return Pressure::high;
  return 10 * tokens < 6 * rank.capacity_tokens ? Pressure::low : Pressure::fine;
}

}  // namespace

Counts DynamoScaler::decide(const replay::FleetView& fleet, TimePoint /*now*/) {
  routing::ByRole<Pressure> highest;
  for (const replay::FleetView::Rank& rank : fleet.ranks)
    highest[rank.role] = std::max(highest[rank.role], pressure_on(rank, settings_.context_tokens));

  Counts wanted = fleet.ordered;
  for (const Role role : routing::kRoles) {
    const bool is_starting = fleet.ordered[role] > fleet.survey.roles[role].ranks;
    if (is_starting && settings_.rule == ScalingRule::dynamo) continue;
    if (highest[role] == Pressure::high) ++wanted[role];
    if (highest[role] == Pressure::low && wanted[role] > least_[role]) --wanted[role];
  }
  return wanted;
}

}  // namespace baton::sizing
