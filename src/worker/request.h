#pragma once

#include <optional>
#include <string>
#include <vector>

#include "baton/generation/outcome.h"
#include "baton/generation/sampling.h"
#include "baton/transfer/transfer.h"

namespace baton::worker {

// Names a request between the HTTP side and its rank. Unlike a client's id, it is never reused.
using RequestKey = std::uint64_t;

struct Bootstrap {
  kv::Peer prefill;
  std::uint64_t room = 0;
};

// A peer that holds the start of the prompt.
struct FetchHint {
  kv::Peer source;
  std::vector<std::uint64_t> page_hashes;  // of the pages that it holds, in order
};

// A request that has been checked and fits the rank.
struct Request {
  RequestKey key = 0;
  std::vector<TokenId> prompt;
  generation::Sampling sampling;  // with a token limit, a seed, and every stop token
  std::string cache_salt;
  std::optional<Bootstrap> bootstrap;  // if it is one leg of a hand-off
  std::optional<FetchHint> hint;
};

// What a rank has to say about a request.
struct Update {
  RequestKey key = 0;
  std::optional<TokenId> token;
  std::size_t cached_tokens = 0;
  std::optional<Result<generation::FinishReason>> ending;
};

}  // namespace baton::worker
