#pragma once

#include <optional>
#include <vector>

#include "baton/engines/leg.h"

namespace baton::engines {

// Merges the legs of one request into one reply with one ending. It is told what each leg does, and
// touches no socket. Once it is over, the caller ends every leg that is still running.
class Handoff {
 public:
  // The output comes from the decode leg, which on a `both` worker is the only one.
  enum class Leg { prefill, decode };
  using Ending = Result<generation::FinishReason>;

  explicit Handoff(bool has_prefill_leg) : prefill_running_(has_prefill_leg) {}

  void on_frame(Leg leg, const Frame& frame);
  void on_failure(Leg leg, Error error);
  void cancel();

  // Tokens that have not been passed on yet. The caller clears them.
  std::vector<TokenId>& new_tokens() { return new_tokens_; }
  const std::optional<Ending>& ending() const { return ending_; }

  bool output_begun() const { return output_begun_; }
  // The output is whole, and only prefill's report of its cache hit is missing.
  bool waits_for_prefill_only() const { return decode_finish_ && !ending_; }
  std::size_t cached_tokens() const { return prefill_hit_.value_or(decode_hit_); }

 private:
  void end_if_complete();

  bool prefill_running_;
  bool output_begun_ = false;
  // Prefill's word counts, since a decode worker may call all that it received "cached".
  std::optional<std::size_t> prefill_hit_;
  std::size_t decode_hit_ = 0;
  std::optional<generation::FinishReason> decode_finish_;
  std::vector<TokenId> new_tokens_;
  std::optional<Ending> ending_;
};

}  // namespace baton::engines
