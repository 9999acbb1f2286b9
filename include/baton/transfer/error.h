#pragma once

#include <stdexcept>

namespace baton::kv {

// What this library throws, with the cause. Once a transfer has begun, such an error ends that
// transfer and is never thrown to its owner.
struct TransferError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace baton::kv
