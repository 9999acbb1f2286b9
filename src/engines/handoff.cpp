#include "baton/engines/handoff.h"

#include <algorithm>

namespace baton::engines {
namespace {

template <class T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

void Handoff::on_frame(Role leg, Frame frame) {
  if (ending_) return;
  if (leg == Role::prefill) {
    if (frame.cached_tokens) prefill_hit_ = frame.cached_tokens;
    prefill_running_ = !frame.last;
    prefill_done_ = frame.last;
    has_ticket_ = frame.ticket.has_value();
    handed_nothing_over_ = has_ticket_ && frame.ticket->json.empty();
  }
  // Otherwise prefill's one token is dropped: decode sends that again.
  if (leg != Role::prefill || frame.ends_on_prefill) take_output(frame);
  end_if_complete();
}

void Handoff::take_output(Frame& frame) {
  output_begun_ = output_begun_ || !frame.output.empty();
  move_to_end(frame.output.tokens, output_.tokens);
  move_to_end(frame.output.logprobs, output_.logprobs);
  move_to_end(frame.output.relayed, output_.relayed);
  if (frame.cached_tokens) decode_hit_ = frame.cached_tokens;
  if (frame.usage) usage_ = frame.usage;
  if (frame.finish) finish_ = frame.finish;
  decode_running_ = !frame.last;
}

void Handoff::on_failure(Role leg, Error error) {
  if (ending_) return;
  // Output proves that the cache arrived, so losing touch with prefill no longer matters. An error
  // that prefill itself reports still does: decode may be working from a bad cache.
  const bool lost_touch = error.kind == ErrorKind::unreachable || error.kind == ErrorKind::timeout;
  if (lost_touch && leg == Role::prefill && output_begun_) {
    prefill_running_ = false;
  } else if (lost_touch && leg != Role::prefill && finish_) {
    decode_running_ = false;
  } else {
    ending_ = std::unexpected(std::move(error));
    failed_leg_ = leg;
    return;
  }
  end_if_complete();
}

void Handoff::cancel() {
  abort(client_has_left());
}

void Handoff::abort(Error error) {
  if (!ending_) ending_ = std::unexpected(std::move(error));
}

void Handoff::give_up_on_reports() {
  if (waits_for_reports()) ending_ = *finish_;
}

void Handoff::end_if_complete() {
  if (finish_ && !prefill_running_ && !decode_running_) ending_ = *finish_;
}

}  // namespace baton::engines
