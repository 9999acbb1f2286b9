#pragma once

#include <cstddef>

namespace baton::routing {

// Work that we have sent to a rank and that it has not finished.
struct Load {
  std::size_t requests = 0;
  std::size_t prefill_tokens = 0;  // prompt tokens still to be computed
  std::size_t decode_tokens = 0;   // prompt tokens held for decoding

  bool operator==(const Load&) const = default;
};

}  // namespace baton::routing
