#include "baton/routing/load.h"

namespace baton::routing {

Booking::Booking(std::shared_ptr<Load> total, Load share)
    : total_(std::move(total)), share_(share) {
  total_->requests += share_.requests;
  total_->prefill_tokens += share_.prefill_tokens;
  total_->decode_tokens += share_.decode_tokens;
}

Booking::~Booking() {
  if (!total_) return;
  total_->requests -= share_.requests;
  total_->prefill_tokens -= share_.prefill_tokens;
  total_->decode_tokens -= share_.decode_tokens;
}

}  // namespace baton::routing
