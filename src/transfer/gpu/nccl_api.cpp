#include "gpu/nccl_api.h"

#include "baton/transfer/error.h"

namespace baton::kv {

const NcclApi& nccl() {
  // Never destroyed, since another thread may still use it when the process exits.
  static const auto* api = new NcclApi;
  return *api;
}

void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  throw TransferError(std::string("NCCL cannot ") + action + ": " +
                      nccl().ncclGetErrorString(result));
}

}  // namespace baton::kv
