#pragma once

#include <array>
#include <optional>

#include "baton/base/role.h"
#include "baton/routing/settings.h"

namespace baton::routing {

inline constexpr std::array kRoles{Role::prefill, Role::decode, Role::both};

template <class T>
struct ByRole {
  T prefill{};
  T decode{};
  T both{};

  T& operator[](Role role) {
    return role == Role::prefill ? prefill : (role == Role::decode ? decode : both);
  }
  const T& operator[](Role role) const {
    return role == Role::prefill ? prefill : (role == Role::decode ? decode : both);
  }
  auto operator<=>(const ByRole&) const = default;
};

// The workers of one role that are up.
struct RoleSurvey {
  std::size_t workers = 0;
  std::size_t ranks = 0;  // of them all
  // The means over the ranks that tell them.
  std::optional<std::size_t> capacity_tokens;
  std::optional<std::size_t> max_running;
  // Each is true if it holds for all of them.
  bool computes_prompts = false;
  bool takes_handoffs = false;
  bool shares_prefixes = false;
};

// The seconds that a rank of mean speed takes for each part of a prefill.
struct PrefillSpeed {
  double per_request = 0;
  double per_token = 0;           // that is not cached
  double per_attention_pair = 0;  // of such a token and one before it
  double per_moved_token = 0;
  double per_fetched_token = 0;
};

// The seconds between a reply's tokens, when no prefill pauses it.
struct DecodeSpeed {
  double per_step = 0;
  double per_running_token = 0;  // in the prompts of all replies on its rank
};

// What a router knows of its fleet as a whole. It is enough to simulate that fleet.
struct Survey {
  Settings settings;
  bool can_serve = false;  // a `both` worker is up, or a pair
  ByRole<RoleSurvey> roles;
  // Each is missing until a few requests have been timed.
  std::optional<PrefillSpeed> prefill_speed;
  std::optional<DecodeSpeed> decode_speed;
};

}  // namespace baton::routing
