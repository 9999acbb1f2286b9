#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "baton/base/clock.h"
#include "baton/base/fair_share.h"
#include "baton/routing/block_hash.h"
#include "baton/routing/eligibility.h"
#include "baton/routing/load.h"

namespace baton::routing {

// Workers are numbered from 0 by the router's owner.
using WorkerId = std::size_t;
using RequestId = std::uint64_t;

struct Request {
  // What must fit into a worker's context beside the output.
  std::size_t length() const { return longest_input.value_or(prompt->tokens()); }

  std::shared_ptr<const PromptBlocks> prompt;
  std::optional<std::size_t> output_tokens;  // none if it takes whatever room is left
  WorkerSet allowed;
  // False if the prompt's salt only stands for an adapter, which not every engine is told as a
  // salt.
  bool salt_is_sent = false;
  std::int64_t priority = 0;  // higher leaves the router first
  // False if a `both` worker will show nothing before its whole reply.
  bool shows_first_token = true;
  TenantShare tenant;
  // The ways that it may take beside Way::prefill.
  bool may_fetch = true;
  bool may_use_decode = true;
  bool must_hand_off = false;
  bool needs_no_decode = false;  // a prefill worker answers it alone
  bool is_timed = true;          // false if its time says nothing of a prefill of that length
  std::optional<std::size_t> longest_input;  // if `prompt` stands for a batch
  // On a retry: the worker that failed it when told to fetch, or to serve it alone as a decode
  // worker.
  std::optional<WorkerId> failed_other_way;
};

// How a prompt gets computed.
enum class Way {
  prefill,  // on a prefill or `both` rank, from that rank's own cache
  fetch,    // the same, after that rank has fetched a longer prefix from another
  decode,   // on the decode rank that holds its prefix, with no hand-off
};

inline constexpr std::array<std::string_view, 3> kWayNames{"prefill", "fetch", "decode"};

inline std::string_view to_string(Way way) {
  return kWayNames.at(std::to_underlying(way));
}

struct Placement {
  WorkerId worker = 0;
  std::optional<std::size_t> rank;  // none if the worker has only one, or picks it itself

  bool operator==(const Placement&) const = default;
};

enum class Reason {
  only_candidate,
  cache,            // it holds more of the prompt than the runner-up
  load,             // nobody holds more, and it has the least to do or is the fastest
  load_over_cache,  // another holds more, but is too busy or too slow
  shared_prefix,    // another holds more, but that prefix is in such demand that it is copied
  served_alone,     // a `both` or decode worker holds so much that it needs no hand-off
  tie,
  fetched,  // another holds more, and fetching that is the cheapest way
};

inline constexpr std::array<std::string_view, 8> kReasonNames{
    "only_candidate", "cache",        "load", "load_over_cache",
    "shared_prefix",  "served_alone", "tie",  "fetched"};

struct Fetch {
  Placement source;
  std::size_t prefix_tokens = 0;  // that the source holds
  // Those of them that the fetching rank lacks. If none, it fetches only what it loses meanwhile.
  std::size_t tokens = 0;
};

// A rank that could have computed the prompt, as it stood at the time.
struct Candidate {
  Placement placement;
  std::size_t overlap_tokens = 0;
  Load load;
  std::size_t waiting = 0;     // requests that the router holds for it
  double wait_seconds = 0;     // until it would start this prompt
  double prefill_seconds = 0;  // that it would take over it
  double cost = 0;             // in the policy's own unit
  std::optional<Fetch> fetch;
};

struct Explanation {
  Reason reason = Reason::only_candidate;
  std::size_t candidate_count = 0;
  // Of the way that was chosen: the chosen one, then the next cheapest few, and the one with the
  // longest overlap.
  std::vector<Candidate> candidates;
  // The cheapest candidate of each Way that was open.
  std::array<std::optional<Candidate>, kWayNames.size()> ways;
  // The offset at which the prompt leaves the longest prefix that any of those could draw on.
  std::size_t best_overlap_tokens = 0;
};

// Where a request goes, and why.
struct Route {
  Way way = Way::prefill;
  Placement prefill;                // the rank that computes the prompt
  std::optional<Placement> decode;  // none when that rank does it all
  std::optional<Fetch> fetch;
  std::size_t predicted_hit = 0;  // in tokens, with those that are fetched
  std::size_t output_room = 0;    // tokens left in the context after the prompt
  Explanation explanation;
};

class Ledger;

// A request's load on one rank, which counts for as long as this object lives.
class Booking {
 public:
  enum class Phase { prefill, decode };

  Booking(std::shared_ptr<Ledger> ledger, RequestId request, Phase phase)
      : ledger_(std::move(ledger)), request_(request), phase_(phase) {}
  Booking(Booking&&) noexcept = default;
  ~Booking();

  // Ends a prefill that succeeded, so that the router learns from the time that it took.
  void complete(TimePoint now, std::optional<std::size_t> reported_hit);
  // For an engine that tells its cache hit only with the end of the reply.
  void report_hit(TimePoint now, std::size_t reported_hit);
  // For the decode phase of a reply that has ended. Its rank now holds the prompt and these
  // tokens, which in passthrough are not known.
  void report_reply(TimePoint now, std::span<const TokenId> output);

 private:
  std::shared_ptr<Ledger> ledger_;
  RequestId request_;
  Phase phase_;
};

struct Decision {
  Route route;
  Booking prefill_booking;  // to be ended once the prompt is computed
  Booking decode_booking;   // to be dropped when the output ends
};

}  // namespace baton::routing
