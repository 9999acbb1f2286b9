#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "baton/generation/outcome.h"
#include "baton/generation/sampling.h"

// A leg is one worker's part in a request: prefill, decode, or all of it on a `both` worker.
namespace baton::engines {

// How the two legs of a request find each other.
struct Rendezvous {
  std::string prefill_host;
  std::uint16_t prefill_port = 0;
  std::optional<std::size_t> prefill_rank;
  std::uint64_t room = 0;
};

struct LegRequest {
  std::string id;
  const generation::Sampling& sampling;
  std::string_view cache_salt;
  std::optional<std::size_t> rank;
  const std::optional<Rendezvous>& rendezvous;
};

// One step of a worker's reply.
struct Frame {
  std::vector<TokenId> new_tokens;
  std::size_t cached_tokens = 0;
  std::optional<generation::FinishReason> finish;
};

}  // namespace baton::engines
