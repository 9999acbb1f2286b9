#pragma once

#include <optional>

#include "baton/engines/leg.h"

namespace baton::engines {

// Merges the legs of one request into one reply with one ending. It is told what each leg does, and
// touches no socket. Once it is over, the caller ends every leg that is still running.
class Handoff {
 public:
  using Ending = Result<generation::FinishReason>;

  explicit Handoff(bool has_prefill_leg) : prefill_running_(has_prefill_leg) {}

  // The output comes from the leg whose role is not `prefill`.
  void on_frame(Role leg, Frame frame);
  void on_failure(Role leg, Error error);
  void cancel();
  // For a failure that is no leg's.
  void abort(Error error);
  // Ends it cleanly, where only reports are missing and they are overdue.
  void give_up_on_reports();

  // What has not been passed on yet. The caller clears it.
  Output& output() { return output_; }
  const std::optional<Ending>& ending() const { return ending_; }

  // The leg whose failure is the ending.
  std::optional<Role> failed_leg() const { return failed_leg_; }
  // Prefill has reported a fault, so decode's output may come from a bad cache.
  bool output_is_suspect() const { return failed_leg_ == Role::prefill && output_begun_; }

  bool output_begun() const { return output_begun_; }
  bool output_finished() const { return finish_.has_value(); }
  // The output is whole, but a leg has yet to end and to tell its cache hit.
  bool waits_for_reports() const { return finish_ && !ending_; }
  // Nothing until a worker has told it.
  std::optional<std::size_t> cached_tokens() const {
    return prefill_hit_ || has_ticket_ ? prefill_hit_ : decode_hit_;
  }
  // Prefill kept no cache, so decode computed the prompt again.
  bool handed_nothing_over() const { return handed_nothing_over_; }
  bool prompt_computed() const { return output_begun_ || prefill_done_; }
  // It is over, and nothing shows that decode has fetched prefill's cache.
  bool strands_cache() const { return ending_ && !output_begun_ && !finish_; }
  // The engine's own counts, in passthrough.
  const std::optional<generation::Usage>& usage() const { return usage_; }

 private:
  void take_output(Frame& frame);
  void end_if_complete();

  bool prefill_running_;
  bool decode_running_ = true;
  bool output_begun_ = false;
  // Prefill's word counts, since a decode worker may call all that it received "cached".
  std::optional<std::size_t> prefill_hit_;
  std::optional<std::size_t> decode_hit_;
  bool has_ticket_ = false;
  bool handed_nothing_over_ = false;
  bool prefill_done_ = false;
  std::optional<generation::Usage> usage_;
  std::optional<generation::FinishReason> finish_;
  Output output_;
  std::optional<Ending> ending_;
  std::optional<Role> failed_leg_;
};

}  // namespace baton::engines
