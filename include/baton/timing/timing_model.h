#pragma once

#include <cstddef>

#include "baton/base/clock.h"

namespace baton::timing {

// How long an engine takes, for the simulators. The defaults resemble a large model on one node.
struct TimingModel {
  double prefill_tokens_per_second = 12000;
  double prefill_overhead_seconds = 0.01;
  // Attention makes a token cost more the later it comes: twice as much at half this position.
  double attention_tokens = 131072;
  double decode_step_seconds = 0.02;
  // What a step gains for each prompt token of the running requests, whose cache it must read.
  double decode_seconds_per_token = 0;

  static TimingModel instant();

  // Paid once by each batch that has prompt tokens.
  Duration prefill_overhead() const;
  // Computing `new_tokens` of a prompt, after `earlier_tokens` that are cached or done.
  Duration prefill(std::size_t new_tokens, std::size_t earlier_tokens) const;
  // One more token for every running request.
  Duration decode_step() const;
};

}  // namespace baton::timing
