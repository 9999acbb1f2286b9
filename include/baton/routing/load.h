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

// What an engine says of one rank, whoever sent it the work.
struct ReportedLoad {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t used_tokens = 0;
};

}  // namespace baton::routing
