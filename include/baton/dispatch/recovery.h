#pragma once

#include "baton/base/token_bucket.h"
#include "baton/dispatch/blame.h"
#include "baton/dispatch/order.h"
#include "baton/dispatch/quarantine.h"

namespace baton::dispatch {

// What is to be done after a failed attempt.
enum class Verdict {
  restart,  // drop the output so far, and try again
  resume,   // call `Recovery::resume`, and try again
  stop,
  over_budget,  // stop, though there was somewhere else to go
  quarantined,  // stop, and the request is refused from now on
};

// Decides for one choice when and where each attempt runs, whether a failed one is followed by
// another, and who is blamed. It is told each event, and touches no socket and no clock.
class Recovery {
 public:
  // A model's budget for retries gains these.
  static constexpr double kRetriesPerSecond = 10;
  static constexpr double kRetriesPerChoice = 0.2;

  Recovery(Order order, const Retries& retries, Quarantine& quarantine, TokenBucket& budget);

  // With the work of the present attempt.
  const Order& order() const { return order_; }
  // The error that the client is to get once the verdict is to stop.
  const Error& cause() const { return *cause_; }

  std::span<const TokenId> output() const { return output_; }
  // After a verdict to try again: the worker that showed the failure.
  routing::WorkerId failed_worker() const {
    return failures_.back().legs[failures_.back().reporter].worker;
  }

  // When to ask again, or nothing if an attempt may be routed now.
  Result<std::optional<TimePoint>> ask_to_start(TimePoint now);
  routing::Request routing_request() const;
  // The router has refused that. Returns whether to ask it again.
  bool on_refusal();
  // The router has chosen these. Nothing if it must be asked again.
  std::optional<Plan> on_route(std::span<const fleet::Target> targets, TimePoint now);
  void on_progress(Progress& progress);
  // Only once the sink has all output that came before it, since a retry builds on that.
  void on_worker_failure(std::unique_ptr<AttemptFailure> failure) { failure_ = std::move(failure); }
  void on_success();
  // `can_restart` is false once the client has been shown some output.
  Verdict on_failure(Error error, bool can_restart, std::span<const routing::WorkerSpec> workers,
                     TimePoint now);
  // Makes the output so far part of the prompt. That copies the whole prompt.
  void resume();

 private:
  bool can_resume(const AttemptFailure& failure) const;
  Verdict judge(AttemptFailure failure, bool can_restart,
                std::span<const routing::WorkerSpec> workers, TimePoint now);

  Order order_;
  const std::shared_ptr<const Work> original_ = order_.work;
  const Retries& retries_;
  Quarantine& quarantine_;
  TokenBucket& budget_;
  Blame blame_{order_.fingerprint, original_->routing.shows_first_token};
  std::vector<AttemptFailure> failures_;  // in a row
  std::optional<Error> cause_;
  std::optional<routing::WorkerId> failed_other_way_;
  std::vector<TokenId> output_;
  std::optional<std::size_t> cached_tokens_;

  // Of the present attempt.
  routing::WorkerSet allowed_ = original_->routing.allowed;
  bool avoids_workers_ = false;
  std::optional<Quarantine::Attempt> isolation_;
  bool tries_other_way_ = false;  // it fetches, or has a decode worker compute the prompt
  std::size_t tokens_seen_ = 0;
  std::unique_ptr<AttemptFailure> failure_;
};

}  // namespace baton::dispatch
