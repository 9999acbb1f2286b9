#include "baton/timing/timing_model.h"

#include <limits>

namespace baton::timing {

TimingModel TimingModel::instant() {
  return {.prefill_tokens_per_second = std::numeric_limits<double>::infinity(),
          .prefill_overhead_seconds = 0,
          .decode_step_seconds = 0};
}

Duration TimingModel::prefill_overhead() const {
  return from_seconds(prefill_overhead_seconds);
}

Duration TimingModel::prefill(std::size_t new_tokens, std::size_t earlier_tokens) const {
  const auto start = static_cast<double>(earlier_tokens);
  const auto end = static_cast<double>(earlier_tokens + new_tokens);
  const double attention = 1 + (start + end) / attention_tokens;
  return from_seconds((end - start) / prefill_tokens_per_second * attention);
}

Duration TimingModel::decode_step() const {
  return from_seconds(decode_step_seconds);
}

}  // namespace baton::timing
