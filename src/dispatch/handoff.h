#pragma once

#include <variant>

#include "baton/dispatch/attempt.h"
#include "baton/dispatch/order.h"

namespace baton::dispatch {

namespace action {

// A leg that ran ahead in vain is started a second time, once it has closed.
struct StartLeg {
  std::size_t leg;
  std::optional<engines::Ticket> ticket;
  bool collect_only = false;  // nobody wants its output: it only frees the ticket's cache
};
// Has the worker let go of the request.
struct StopLeg {
  std::size_t leg;
};
// So much output waits that the last leg's stream is to be left unread.
struct PauseOutput {};
// The cache that a leg kept is no longer waited for. With a ticket, its worker must be told to drop
// it.
struct EndCacheWait {
  std::size_t leg;
  std::optional<engines::Ticket> unfetched;
};
struct ReleaseLoad {
  enum class Kind { computed_prefill, prefill, decode } kind;
  std::optional<std::size_t> cached_tokens;
  // None unless the decode rank has given some, which shows that it has the prompt's cache.
  std::optional<std::vector<TokenId>> output;
};
// Has its health checked now.
struct ProbeWorker {
  routing::WorkerId worker;
};
// The leg kept no cache, so the next one computes the prompt again.
struct ReportMissingCache {
  std::size_t leg;
};

}  // namespace action

using Action =
    std::variant<action::StartLeg, action::StopLeg, action::PauseOutput, action::EndCacheWait,
                 action::ReleaseLoad, action::ProbeWorker, action::ReportMissingCache>;
using Actions = std::vector<Action>;

// Decides all that happens to the legs of one attempt, and merges them into one reply with one
// ending. It is told each event and returns what is to be done. It touches no socket and no clock.
class Handoff {
 public:
  struct LegError {
    Error error;
    bool had_arrived = true;
    bool has_frozen = false;
  };

  // `output_room` is what the context leaves after the prompt, and `patience` how long a first
  // token may take.
  Handoff(const Plan& plan, const Order& order, std::size_t output_room, Duration patience);

  Actions on_start(TimePoint now);
  Actions on_frame(std::size_t leg, engines::Frame frame, TimePoint now);
  Actions on_error(std::size_t leg, LegError cause, TimePoint now);
  // Its worker has let go of it.
  Actions on_closed(std::size_t leg);
  Actions on_reports_overdue();
  // Nobody wants any more output.
  Actions on_cancel(TimePoint now);
  // For a failure that is no worker's.
  Actions on_abort(Error error);

  // The output is whole, but a leg has yet to end and to tell its cache hit. The end of the output
  // is held back meanwhile, since that leg may still report a fault.
  bool awaits_reports() const { return phase_ == Phase::awaiting_reports; }
  bool is_running() const { return phase_ == Phase::running; }
  bool has_progress() const {
    return phase_ == Phase::ended || (!awaits_reports() && !pending_.output.empty());
  }
  Progress take_progress();

 private:
  enum class Phase { running, awaiting_reports, ended };
  // A leg that is `recalled` ran ahead in vain, and waits its turn once it has closed.
  enum class LegState { waiting, running, recalled, failed, finished, closed };

  struct Leg : AttemptFailure::Leg {
    std::optional<std::size_t> after;
    std::string contact;  // while it runs ahead
    LegState state = LegState::waiting;
    bool has_its_turn = false;
    std::optional<engines::Ticket> kept_cache;  // until the wait for it ends
  };

  bool is_last(std::size_t leg) const { return leg + 1 == legs_.size(); }
  void start_after(std::optional<std::size_t> leg, const std::optional<engines::Ticket>& ticket,
                   TimePoint now);
  void start(std::size_t leg, const std::optional<engines::Ticket>& ticket);
  bool is_worth_its_turn(const Leg& leg, ErrorKind failure) const;
  static bool knows_of(const Leg& leg, const engines::Ticket& ticket);
  void recall(std::size_t leg);
  void on_cache_ready(std::size_t leg, const std::optional<engines::Ticket>& ticket, TimePoint now);
  void add_output(engines::Frame& frame, TimePoint now);
  void fail_leg(std::size_t leg, LegError cause, TimePoint now);
  void end(Result<generation::FinishReason> ending);
  // What follows from the state after an event, together with the event's own actions.
  Actions take_actions();

  std::vector<Leg> legs_;
  std::size_t prompt_leg_ = 0;  // the one that computes the prompt
  std::uint64_t request_;
  std::size_t max_tokens_;
  std::size_t max_events_;
  std::size_t max_waiting_tokens_;
  std::optional<Duration> patience_;  // none if a long silence may just be a long reply

  Phase phase_ = Phase::running;
  std::size_t tokens_ = 0;
  std::size_t events_ = 0;
  bool prompt_computed_ = false;
  bool prefill_is_booked_ = true;
  bool decode_is_booked_ = true;
  std::vector<TokenId> output_;
  // If set, only the prompt's leg is believed, since a decode worker may call all that it received
  // "cached".
  bool prefill_has_told_hit_ = false;
  std::optional<generation::FinishReason> finish_;
  Progress pending_;
  Actions actions_;
};

}  // namespace baton::dispatch
