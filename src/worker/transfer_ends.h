#pragma once

#include "request.h"

namespace baton::worker {

// The worker's ends of libbaton_kv. Its role decides which one it has, if any.
struct TransferEnds {
  std::optional<kv::Sender> sender;
  std::optional<kv::Receiver> receiver;

  // Keeps the other leg's worker from waiting for a request that was refused here.
  void refuse(const Bootstrap& bootstrap, const std::string& reason) {
    if (sender) sender->refuse(bootstrap.room, reason);
    if (receiver) receiver->refuse({&bootstrap.prefill, 1}, bootstrap.room, reason);
  }
};

}  // namespace baton::worker
