#include "gpu/nccl_api.h"

#include <cstdlib>

#include <sys/statvfs.h>

#include "baton/transfer/error.h"

namespace baton::kv {

const NcclApi& nccl() {
  // Never destroyed, since another thread may still use it when the process exits.
  static const auto* api = new NcclApi;
  return *api;
}

void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  // The result alone says no more than "invalid usage" or "system error".
  const std::string warning = nccl().ncclGetLastError(nullptr);
  throw TransferError(std::string("NCCL cannot ") + action + ": " +
                      nccl().ncclGetErrorString(result) +
                      (warning.empty() ? "" : ". Its last warning: " + warning));
}

void check_nccl_environment() {
  if (std::getenv("NCCL_COMM_ID") != nullptr) {
    throw TransferError("NCCL_COMM_ID is set, and would give all pairs of GPUs the same address");
  }
  const char* blocking = std::getenv("NCCL_COMM_BLOCKING");
  if (blocking != nullptr && std::string_view(blocking) == "1") {
    throw TransferError("NCCL_COMM_BLOCKING is 1, so a dead peer could hang a transfer for ever");
  }
}

void check_nccl_shared_memory() {
  constexpr std::uint64_t kProxyBytes = 34'210'176;
  struct statvfs facts{};
  if (statvfs("/dev/shm", &facts) != 0 || facts.f_bavail * facts.f_frsize >= kProxyBytes) return;
  throw TransferError("/dev/shm has " + std::to_string(facts.f_bavail * facts.f_frsize) +
                      " bytes free, and NCCL needs " + std::to_string(kProxyBytes) +
                      " for each peer");
}

std::string nccl_host_id() {
  const char* host = std::getenv("NCCL_HOSTID");
  return host != nullptr ? host : "";
}

std::string nccl_channel_settings() {
  std::string settings;
  for (const char* name :
       {"NCCL_MAX_CTAS", "NCCL_MIN_CTAS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_NCHANNELS",
        "NCCL_MAX_P2P_NCHANNELS", "NCCL_MIN_P2P_NCHANNELS", "NCCL_NCHANNELS_PER_NET_PEER"}) {
    const char* value = std::getenv(name);
    if (value != nullptr)
      settings += (settings.empty() ? "" : " ") + (name + ("=" + std::string(value)));
  }
  return settings.empty() ? "the default" : settings;
}

}  // namespace baton::kv
