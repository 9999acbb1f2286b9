#pragma once

#include <cstdint>

namespace baton::replay {

// A replay's time and memory grow with the lengths, so one that no model has is refused.
inline constexpr std::int64_t kMaxTokens = 16'777'216;
inline constexpr std::int64_t kMaxBlockSize = 65'536;
inline constexpr double kMaxTime = 1e13;  // leaves room for milliseconds since 1970
inline constexpr double kMaxDays = 31;    // played slowly, more would overflow the clock

}  // namespace baton::replay
