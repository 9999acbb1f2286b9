#pragma once

#include <algorithm>
#include <optional>

#include "baton/base/clock.h"
#include "baton/base/text.h"

namespace baton::otlp {

// How long to wait before a batch is sent again, if it is to be. `status` is none if the collector
// gave no answer, and `tries` counts the one that has just failed.
inline std::optional<Duration> pause_before_retry(std::optional<int> status,
                                                  std::string_view retry_after, int tries) {
  constexpr int kMaxTries = 5;
  constexpr unsigned kLongestPause = 30;
  const bool is_transient = !status || status == 429 || (status >= 502 && status <= 504);
  if (!is_transient || tries >= kMaxTries) return std::nullopt;
  const unsigned seconds = parse_whole<unsigned>(retry_after).value_or(1U << (tries - 1));
  return std::chrono::seconds(std::min(seconds, kLongestPause));
}

}  // namespace baton::otlp
