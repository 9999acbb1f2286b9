#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "baton/base/error.h"
#include "baton/base/role.h"

namespace baton::routing {

struct WorkerSpec {
  Role role = Role::both;
  std::size_t ranks = 1;
  std::optional<std::size_t> block_size;  // none if its cache is unknown to us
  std::size_t max_prompt_tokens = 0;
  std::size_t context_tokens = 0;  // prompt and output together
  std::string layout;              // only workers with equal layouts can hand a cache over
  bool up = false;
};

struct Demand {
  std::size_t prompt_tokens = 0;
  std::optional<std::size_t> output_tokens;  // none if it takes whatever room is left
};

// Whether `decode` can take this request over from `prefill`.
bool can_continue(const WorkerSpec& prefill, const WorkerSpec& decode, const Demand& demand);

// The indexes of the workers that can start the request: `both` workers that hold it, and prefill
// workers that hold it along with some decode worker. If there are none, the error says why.
Result<std::vector<std::size_t>> admit(std::span<const WorkerSpec> workers, const Demand& demand);

}  // namespace baton::routing
