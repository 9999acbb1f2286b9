#pragma once

#include "baton/otlp/span.h"

namespace baton::otlp {

inline constexpr std::string_view kScopeName = "baton";
inline constexpr int kStatusError = 2;

inline std::int64_t nanoseconds_since(TimePoint epoch, TimePoint time) {
  return std::chrono::nanoseconds(time - epoch).count();
}

std::unique_ptr<Encoder> make_json_encoder(std::span<const Attribute> resource, TimePoint epoch);
std::unique_ptr<Encoder> make_protobuf_encoder(std::span<const Attribute> resource,
                                               TimePoint epoch);
std::size_t count_rejected_in_json(std::string_view body);
std::size_t count_rejected_in_protobuf(std::string_view body);

}  // namespace baton::otlp
