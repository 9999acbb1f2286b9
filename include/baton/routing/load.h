#pragma once

#include <cstddef>
#include <memory>

namespace baton::routing {

// Work that we have sent to a rank and that it has not finished.
struct Load {
  std::size_t requests = 0;
  std::size_t prefill_tokens = 0;  // prompt tokens still to be computed
  std::size_t decode_tokens = 0;   // prompt tokens held for decoding

  bool operator==(const Load&) const = default;
};

// A share of a rank's load, which counts for as long as this object lives.
class Booking {
 public:
  Booking() = default;
  Booking(std::shared_ptr<Load> total, Load share);
  Booking(Booking&&) noexcept = default;
  ~Booking();

 private:
  std::shared_ptr<Load> total_;  // shared, since a rank may leave the fleet first
  Load share_;
};

}  // namespace baton::routing
