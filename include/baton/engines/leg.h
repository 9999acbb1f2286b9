#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "baton/engines/images.h"
#include "baton/engines/job.h"
#include "baton/generation/outcome.h"

// A leg is one worker's part in a request: prefill, decode, or all of it on a `both` worker.
namespace baton::engines {

// What all legs of an attempt are told alike.
struct AttemptFacts {
  std::size_t output_room = 0;  // tokens left in the context after the prompt
  std::uint64_t random = 0;     // names the transfer, and seeds a request that needs a seed
  std::size_t sample = 0;       // which of the request's `n`

  std::string prefill_host;
  const WorkerFacts* prefill = nullptr;  // null on a `both` worker
  std::optional<std::size_t> prefill_rank;
  bool prefill_gives_tickets = true;  // false once it has answered without one
  std::string prefill_contact;        // from an earlier ticket, if decode is called ahead
  std::optional<std::size_t> prefill_cached_tokens;  // once prefill has answered with a ticket
};

// What prefill answers where the legs run in turn.
struct Ticket {
  std::string json;  // for decode to fetch the cache with; empty if prefill kept none
  std::optional<std::size_t> cached_tokens;
  std::string release;     // JSON that has prefill drop the cache; empty if it takes no such call
  std::string prompt_ids;  // as JSON, if prefill has rendered the prompt and decode need not
  // JSON that tells where a decode leg that is called ahead of this rank's answer gets its ticket.
  // Empty if the engine cannot do that.
  std::string contact;
  // Such a leg has not been told of this cache, so its output does not show that it is fetched.
  bool is_unannounced = false;

  bool only_a_fetch_frees() const { return !json.empty() && release.empty(); }
};

// The peer from which a leg is to fetch the start of its prompt, as far as it lacks that.
struct PrefixSource {
  FetchEndpoint endpoint;
  std::size_t tokens = 0;
};

struct Leg {
  const Job& job;
  const AttemptFacts& attempt;
  const WorkerFacts& worker;
  Role role = Role::both;
  std::string id;
  std::optional<std::size_t> rank;
  std::optional<PrefixSource> source;
  std::optional<Ticket> ticket;
  std::string_view signing_key;  // TensorRT-LLM's internal_request_auth_key
  bool collect_only = false;     // nobody wants the output: it only frees prefill's cache
};

// A POST to a worker.
struct Call {
  std::string_view path;
  std::vector<std::pair<std::string_view, std::string>> headers;
  bool streams = true;
  std::string fields;  // JSON members; with a `prompt`, the last still lacks its value
  std::vector<std::string_view> prompt;  // JSON, in pieces
  std::string_view closing = "}";        // more if the prompt is inside an object

  // Texts of the job that are sent within `fields`, each at its offset there.
  std::vector<std::pair<std::size_t, std::string_view>> insertions;

  // In parts, so that both legs share one copy of the prompt.
  std::vector<std::string_view> body(const Job& job) const;
};

// A piece of a reply.
struct Output {
  // Most frames have so few that they need no allocation.
  using Tokens = boost::container::small_vector<TokenId, 4>;

  std::span<const TokenId> ids() const { return {tokens.data(), tokens.size()}; }

  Tokens tokens;
  std::vector<generation::TokenLogprobs> logprobs;  // one for each token, if they were asked for
  // In passthrough: events, or the whole body, for the client. In pooling: each input's result.
  std::vector<std::string> relayed;

  bool empty() const { return tokens.empty() && relayed.empty(); }
};

// What a worker says of the prompt itself, once.
struct PromptReport {
  ExpandedPrompt expanded;  // if it has images
  // If it is scored: for each position, its own token and the likeliest ones, in any order.
  std::vector<std::vector<generation::Logprob>> logprobs;
};

// One step of a worker's reply.
struct Frame {
  Output output;
  std::shared_ptr<const PromptReport> prompt;
  std::optional<std::size_t> prompt_tokens;  // if we cannot count them ourselves
  std::optional<std::size_t> cached_tokens;
  std::optional<generation::Usage> usage;          // in passthrough
  std::optional<generation::FinishReason> finish;  // the output is whole
  bool last = false;                               // the worker has nothing more to say

  std::optional<Ticket> ticket;
  bool ends_on_prefill = false;  // prefill's output is the reply, and there is no decode leg
};

// Stands for the end of a reply, be it this event or the end of the body.
inline constexpr std::string_view kEndOfReply = "[DONE]";

// Reads one leg's reply: each event of a stream or else the whole body, and then kEndOfReply, up to
// the frame that is the last. A reply that is aborted or breaks off gives an error.
class LegReader {
 public:
  virtual ~LegReader() = default;
  virtual Result<Frame> read(std::string_view data) = 0;
};

// The error in a response whose status is not 200.
Error read_refusal(int status, std::string_view body);

}  // namespace baton::engines
