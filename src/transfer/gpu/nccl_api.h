#pragma once

#include <nccl.h>

#include "gpu/library.h"

namespace baton::kv {

// In an engine that has loaded NCCL already, this is that same library.
struct NcclApi {
  Library library{"BATON_NCCL_LIBRARY", "libnccl.so.2",
                  "an NCCL that has ncclCommRevoke, such as 2.28.9"};

  BATON_FUNCTION(ncclGetVersion)
  BATON_FUNCTION(ncclGetErrorString)
  BATON_FUNCTION(ncclGetUniqueId)
  BATON_FUNCTION(ncclCommInitRankConfig)
  BATON_FUNCTION(ncclCommGetAsyncError)
  BATON_FUNCTION(ncclCommRevoke)
  BATON_FUNCTION(ncclCommAbort)
  BATON_FUNCTION(ncclSend)
  BATON_FUNCTION(ncclRecv)
};

// Loads NCCL when it is first called. Throws a TransferError if that fails.
const NcclApi& nccl();

// Throws a TransferError unless `result` is success, or says that the work has begun.
void check(ncclResult_t result, const char* action);

}  // namespace baton::kv
