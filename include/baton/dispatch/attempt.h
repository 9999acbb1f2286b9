#pragma once

#include "baton/fleet/fleet.h"

// An attempt is one try at getting a choice served. These are its plan and what comes of it.
namespace baton::dispatch {

struct PlannedLeg {
  fleet::Target target;
  Role role = Role::both;  // what the worker is asked to do
  // It starts once that leg has ended, with any ticket that it gave. With none it starts at once.
  std::optional<std::size_t> after;
  // With that leg's Ticket::contact it runs ahead, and waits its turn only if that comes to
  // nothing.
  std::string contact;
  std::shared_ptr<fleet::Vitals::PlaceAhead> place;  // until its turn comes or it is stopped
};

// The last leg gives the output, and those before it supply its cache.
using Plan = std::vector<PlannedLeg>;

// How a worker has failed an attempt.
struct AttemptFailure {
  struct Leg {
    routing::WorkerId worker = 0;
    Role role = Role::both;
    std::shared_ptr<fleet::Vitals> vitals;
    std::optional<TimePoint> last_heard;  // none if it never started
  };

  // A worker was lost while it had the request.
  bool is_death() const { return had_arrived && (kind == ErrorKind::unreachable || has_frozen); }
  // The other end of the reporter's hand-off.
  const Leg* partner() const {
    if (legs.size() == 1) return nullptr;
    return &legs[reporter + 1 < legs.size() ? reporter + 1 : reporter - 1];
  }

  std::vector<Leg> legs;
  std::size_t reporter = 0;  // the leg that showed the failure, which need not be its cause
  ErrorKind kind = ErrorKind::upstream;
  TimePoint when;
  bool had_arrived = false;  // so the request itself may be the cause
  bool has_frozen = false;   // the worker has stopped answering anyone
  bool prompt_computed = false;
  bool output_begun = false;

  // Recovery adds these.
  bool pair_is_in_doubt = false;  // it has failed others, and either worker may be at fault
  std::size_t tokens_seen = 0;
  std::size_t tokens_gained = 0;  // that the next attempt builds on
};

// What an attempt has given since it was last asked. It has ended if it has a finish or an error.
struct Progress {
  // In passthrough each event counts as a token.
  std::size_t token_count() const { return output.tokens.size() + output.relayed.size(); }

  engines::Output output;
  std::optional<std::size_t> cached_tokens;  // once a worker has told them
  std::optional<generation::Usage> usage;    // the engine's own counts, in passthrough
  std::optional<generation::FinishReason> finish;
  std::optional<Error> error;
  std::unique_ptr<AttemptFailure> failure;  // if the error is a worker's
  // As in engines::Frame. Each is given once.
  std::shared_ptr<const engines::PromptReport> prompt;
  std::optional<std::size_t> prompt_tokens;
};

}  // namespace baton::dispatch
