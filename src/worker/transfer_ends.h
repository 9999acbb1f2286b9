#pragma once

#include "request.h"

namespace baton::worker {

// The worker's ends of libbaton_kv. It sends hand-offs or receives them, as its role decides.
struct TransferEnds {
  std::optional<kv::Sender> sender;
  std::optional<kv::Receiver> receiver;
  std::optional<kv::Receiver> fetcher;  // of prefixes, which are not worth a long wait

  // Keeps the other leg's worker from waiting for a request that was refused here.
  void refuse(const Bootstrap& bootstrap, const std::string& reason) {
    if (sender) sender->refuse(bootstrap.room, reason);
    if (receiver) receiver->refuse({&bootstrap.prefill, 1}, bootstrap.room, reason);
  }
};

}  // namespace baton::worker
