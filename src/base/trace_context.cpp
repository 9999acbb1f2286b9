#include "baton/base/trace_context.h"

#include <fmt/core.h>

#include "baton/base/ids.h"
#include "baton/base/text.h"

namespace baton {

std::string TraceId::to_hex() const {
  return fmt::format("{:016x}{:016x}", high, low);
}

std::optional<TraceContext> TraceContext::parse(std::string_view traceparent) {
  constexpr std::size_t kLength = 55;
  // A later version may add fields, and is read as far as this one goes.
  const bool may_go_on =
      !traceparent.starts_with("00") && traceparent.size() > kLength && traceparent[kLength] == '-';
  if ((traceparent.size() != kLength && !may_go_on) || traceparent.starts_with("ff"))
    return std::nullopt;
  for (std::size_t at = 0; at < kLength; ++at) {
    const bool is_dash = at == 2 || at == 35 || at == 52;
    if (!std::string_view(is_dash ? "-" : "0123456789abcdef").contains(traceparent[at]))
      return std::nullopt;
  }
  const auto number = [&](std::size_t at, std::size_t digits) {
    return parse_whole<std::uint64_t>(traceparent.substr(at, digits), 16).value_or(0);
  };
  TraceContext context{.trace = {number(3, 16), number(19, 16)},
                       .span = number(36, 16),
                       .flags = static_cast<std::uint8_t>(number(53, 2))};
  if (context.trace == TraceId() || context.span == 0) return std::nullopt;
  return context;
}

std::string TraceContext::to_header() const {
  return fmt::format("00-{:016x}{:016x}-{:016x}-{:02x}", trace.high, trace.low, span, flags);
}

std::uint64_t random_span_id() {
  return random_u64() | 1;
}

}  // namespace baton
