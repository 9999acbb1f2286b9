#pragma once

#include <nccl.h>

#include "library.h"

namespace baton::kv {

// In an engine that has loaded NCCL already, this is that same library.
struct NcclApi {
  Library library{"BATON_NCCL_LIBRARY", "libnccl.so.2",
                  "NCCL must have ncclCommRevoke, as 2.28.9 does"};

  BATON_FUNCTION(ncclGetVersion)
  BATON_FUNCTION(ncclGetErrorString)
  BATON_FUNCTION(ncclGetLastError)
  BATON_FUNCTION(ncclGetUniqueId)
  BATON_FUNCTION(ncclCommInitRankConfig)
  BATON_FUNCTION(ncclCommGetAsyncError)
  BATON_FUNCTION(ncclCommRegister)
  BATON_FUNCTION(ncclCommRevoke)
  BATON_FUNCTION(ncclCommAbort)
  BATON_FUNCTION(ncclSend)
  BATON_FUNCTION(ncclRecv)
};

// Loads NCCL when it is first called. Throws a TransferError if that fails.
const NcclApi& nccl();

// Throws a TransferError unless `result` is success, or says that the work has begun.
void check(ncclResult_t result, const char* action);

// Throws a TransferError if a variable would override the id or the mode of our communicators.
void check_nccl_environment();
// Throws a TransferError unless /dev/shm has room for one more communicator.
void check_nccl_shared_memory();
// Those of its variables that decide how a send is split. NCCL does not compare them between ranks.
std::string nccl_channel_settings();
// NCCL_HOSTID, if it is set.
std::string nccl_host_id();

}  // namespace baton::kv
