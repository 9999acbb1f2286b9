#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "baton/base/role.h"

namespace baton::engines {

enum class Engine { sglang };

inline constexpr std::array<std::string_view, 1> kEngineNames{"sglang"};

// What a worker says about itself.
struct WorkerFacts {
  std::string version;
  Role role = Role::both;
  std::size_t ranks = 1;
  std::string layout;  // in words; a prefill and a decode worker must agree on it
  std::size_t max_prompt_tokens = 0;
  std::optional<std::size_t> context_tokens;  // none if it keeps to the model's
  std::uint16_t bootstrap_port = 0;           // where decode workers reach this prefill worker

  bool has_prefix_cache = false;
  std::size_t block_size = 1;
  // For rank 0. Each further rank takes the next port.
  std::optional<std::uint16_t> events_port;
  std::optional<std::uint16_t> replay_port;

  bool operator==(const WorkerFacts&) const = default;
};

}  // namespace baton::engines
