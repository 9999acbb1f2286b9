#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace baton {

struct TraceId {
  std::string to_hex() const;
  bool operator==(const TraceId&) const = default;

  std::uint64_t high = 0;
  std::uint64_t low = 0;
};

// A span as the W3C's `traceparent` header names it, such as
// 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01.
struct TraceContext {
  static constexpr std::uint8_t kSampled = 1;

  static std::optional<TraceContext> parse(std::string_view traceparent);
  std::string to_header() const;
  bool is_sampled() const { return (flags & kSampled) != 0; }
  bool operator==(const TraceContext&) const = default;

  TraceId trace;
  std::uint64_t span = 0;
  std::uint8_t flags = 0;
  std::string state;  // the `tracestate` header, which is only passed on
};

// Never 0, which stands for no span.
std::uint64_t random_span_id();

}  // namespace baton
