#include "baton/engines/handoff.h"

namespace baton::engines {

void Handoff::on_frame(Leg leg, const Frame& frame) {
  if (ending_) return;
  if (leg == Leg::prefill) {
    // Its one token is dropped: decode sends that again.
    prefill_hit_ = frame.cached_tokens;
    prefill_running_ = !frame.finish;
  } else {
    new_tokens_.insert(new_tokens_.end(), frame.new_tokens.begin(), frame.new_tokens.end());
    output_begun_ = output_begun_ || !frame.new_tokens.empty();
    decode_hit_ = frame.cached_tokens;
    decode_finish_ = frame.finish;
  }
  end_if_complete();
}

void Handoff::on_failure(Leg leg, Error error) {
  if (ending_) return;
  // Output proves that the cache arrived, so losing touch with prefill no longer matters. An error
  // that prefill itself reports still does: decode may be working from a bad cache.
  const bool lost_touch = error.kind == ErrorKind::unreachable || error.kind == ErrorKind::timeout;
  if (leg == Leg::prefill && lost_touch && output_begun_) {
    prefill_running_ = false;
    end_if_complete();
  } else {
    ending_ = std::unexpected(std::move(error));
  }
}

void Handoff::cancel() {
  if (!ending_) ending_ = fail(ErrorKind::cancelled, "the client closed the connection");
}

void Handoff::end_if_complete() {
  if (decode_finish_ && !prefill_running_) ending_ = *decode_finish_;
}

}  // namespace baton::engines
