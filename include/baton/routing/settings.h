#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace baton::routing {

enum class Policy { predictive, round_robin, least_load, dynamo, cache_aware };

inline constexpr std::array<std::string_view, 5> kPolicyNames{
    "predictive", "round_robin", "least_load", "dynamo", "cache_aware"};

inline std::string_view to_string(Policy policy) {
  return kPolicyNames.at(static_cast<std::size_t>(policy));
}

// The defaults are those of NVIDIA Dynamo's KV router.
struct DynamoSettings {
  double weight = 1;  // of a request's own uncached tokens, against those ahead of it
  bool predicted_blocks = false;
  bool queue = false;
  std::size_t queue_tokens = 0;  // requests wait while every rank has more than this to compute
  bool conditional = false;      // a decode rank computes a prompt that it nearly holds

  bool operator==(const DynamoSettings&) const = default;
};

struct Settings {
  Policy policy = Policy::predictive;
  // The most new tokens that a `both` worker computes to spare a request the hand-off.
  std::size_t local_prefill_tokens = 2048;
  // The ways that may be used beside the hand-off, where the workers can.
  bool prefill_on_decode = true;
  bool fetch = true;
  // The seconds between a reply's tokens that a prefill on its rank must not exceed.
  std::optional<double> token_gap;
  DynamoSettings dynamo;
  bool hold = true;        // whether `predictive` keeps requests waiting in the router
  std::uint64_t seed = 1;  // for a policy that breaks ties at random

  bool operator==(const Settings&) const = default;
};

}  // namespace baton::routing
