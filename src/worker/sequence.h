#pragma once

#include "engine.h"
#include "page_budget.h"
#include "page_pool.h"
#include "request.h"
#include "transfer_group.h"

namespace baton::worker {

// A request on its rank. Destroying it gives back everything that it holds.
struct Sequence {
  enum class Stage {
    queued,     // for pages, and on a prefill worker first for decode's reservation
    fetching,   // a prefix from a peer
    receiving,  // its prompt's cache, in a hand-off
    computing,
    sending,  // the rest of its prompt's cache, on a prefill worker
    ended,
  };

  explicit Sequence(Request accepted);

  std::size_t output_tokens() const { return tokens.size() - prompt_tokens; }
  bool is_prefilling() const { return computed < prompt_tokens; }
  kv::Manifest manifest() const;
  // Why the output is complete with the token that was added last, if it is.
  std::optional<generation::FinishReason> finish_reason() const;

  Request request;
  std::vector<TokenId> tokens;  // the prompt, and then the output
  std::size_t prompt_tokens;
  std::size_t cached_tokens = 0;
  std::size_t computed = 0;       // tokens whose cache the engine has
  std::size_t saved_pages = 0;    // pages whose bytes are final
  std::size_t fetched_until = 0;  // if the fetch succeeds
  bool may_be_cached = true;
  Stage stage = Stage::queued;

  // In this order, so that the transfer has let go of the pages before they are released.
  std::optional<PageBudget::Claim> claim;
  std::optional<PageTable> table;
  std::unique_ptr<Session> session;
  std::optional<TransferGroup> transfer;
  std::optional<TransferGroup> fetch;
};

// What prefill tells decode along with the cache.
struct FirstToken {
  TokenId token = 0;
  std::size_t cached_tokens = 0;
  bool is_exact = false;  // prefill is deterministic

  std::string encode() const;
  static Result<FirstToken> decode(std::string_view bytes, std::size_t vocab_size);
};

}  // namespace baton::worker
