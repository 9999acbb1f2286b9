#include "fabric/fabric_api.h"

#include <cstdlib>

#include "baton/transfer/error.h"

namespace baton::kv {

// A user's own values stand.
void set_fabric_environment() {
  // A cached registration stays valid when it is closed, and may be open to writes.
  setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
  // Queues are sized for this many peers, and each of our endpoints has one.
  setenv("FI_UNIVERSE_SIZE", "16", 0);
  // An endpoint has thousands of buffers of this size, for messages, of which we send none.
  setenv("FI_OFI_RXM_BUFFER_SIZE", "256", 0);
  // Two libraries that Debian's libfabric loads would take over the process's signals.
  setenv("IPATH_NO_BACKTRACE", "1", 0);
  setenv("HFI_NO_BACKTRACE", "1", 0);
}

const FabricApi& fabric() {
  // Never destroyed, since another thread may still use it when the process exits.
  static const auto* api = new FabricApi;
  return *api;
}

void check_fabric(std::int64_t result, const char* action) {
  if (result >= 0) return;
  throw TransferError(std::string("libfabric cannot ") + action + ": " +
                      fabric().fi_strerror(static_cast<int>(-result)));
}

}  // namespace baton::kv
