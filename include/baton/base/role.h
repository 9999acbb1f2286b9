#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace baton {

// Which part of a request a worker serves.
enum class Role { prefill, decode, both };

inline constexpr std::array<std::string_view, 3> kRoleNames{"prefill", "decode", "both"};

constexpr std::string_view to_string(Role role) {
  return kRoleNames.at(std::to_underlying(role));
}

}  // namespace baton
