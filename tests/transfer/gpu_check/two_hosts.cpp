// Two processes on one GPU get it in turns, so neither sees what it is like to run beside the
// other's kernels. Two ranks in one process do, but NCCL refuses them the same GPU unless their
// hosts differ, and it reads its host's name only once. So each rank gets a copy of NCCL.

#include <array>
#include <mutex>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "processes.h"

namespace baton::kv::test {
namespace {

std::array<const NcclApi*, 2> copy_of_rank;
std::mutex owners_mutex;
std::map<ncclComm_t, const NcclApi*> owners;

const NcclApi& owner_of(ncclComm_t communicator) {
  const std::scoped_lock lock(owners_mutex);
  return *owners.at(communicator);
}

// The loader takes a file that it has not seen for another library.
const NcclApi* load_copy(const std::string& host) {
  const std::string original = std::getenv("BATON_NCCL_LIBRARY");
  const Descriptor from(open(original.c_str(), O_RDONLY | O_CLOEXEC), "open libnccl");
  const int copy = memfd_create("libnccl", MFD_CLOEXEC);  // stays open, so that its name is unique
  for (ssize_t moved = 1; moved > 0;) {
    moved = sendfile(copy, from.get(), nullptr, 1 << 30);
    if (moved < 0) throw_system_error("copy libnccl");
  }
  setenv("BATON_NCCL_LIBRARY", ("/proc/self/fd/" + std::to_string(copy)).c_str(), 1);
  const auto* api = new NcclApi;
  setenv("BATON_NCCL_LIBRARY", original.c_str(), 1);

  name_host(host);
  ncclUniqueId id;
  ncclComm_t alone = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  check(api->ncclGetUniqueId(&id), "make an id");
  check(api->ncclCommInitRankConfig(&alone, 1, id, 0, &config), "read its host's name");
  api->ncclCommAbort(alone);
  return api;
}

ncclResult_t connect_by_rank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                             ncclConfig_t* config) {
  const NcclApi* api = copy_of_rank.at(rank);
  const ncclResult_t result = api->ncclCommInitRankConfig(communicator, ranks, id, rank, config);
  const std::scoped_lock lock(owners_mutex);
  owners[*communicator] = api;
  return result;
}

}  // namespace

void pretend_two_hosts() {
  const Device::Current current(Device::get(0));
  copy_of_rank = {load_copy("prefill"), load_copy("decode")};
  auto& api = const_cast<NcclApi&>(nccl());
  api.ncclGetUniqueId = copy_of_rank[1]->ncclGetUniqueId;
  api.ncclCommInitRankConfig = connect_by_rank;
  api.ncclCommGetAsyncError = [](ncclComm_t of, ncclResult_t* state) {
    return owner_of(of).ncclCommGetAsyncError(of, state);
  };
  api.ncclCommRegister = [](ncclComm_t of, void* bytes, std::size_t count, void** handle) {
    return owner_of(of).ncclCommRegister(of, bytes, count, handle);
  };
  api.ncclCommRevoke = [](ncclComm_t of, int flags) {
    return owner_of(of).ncclCommRevoke(of, flags);
  };
  api.ncclCommAbort = [](ncclComm_t of) { return owner_of(of).ncclCommAbort(of); };
  api.ncclSend = [](const void* bytes, std::size_t count, ncclDataType_t type, int peer,
                    ncclComm_t of, cudaStream_t stream) {
    return owner_of(of).ncclSend(bytes, count, type, peer, of, stream);
  };
  api.ncclRecv = [](void* bytes, std::size_t count, ncclDataType_t type, int peer, ncclComm_t of,
                    cudaStream_t stream) {
    return owner_of(of).ncclRecv(bytes, count, type, peer, of, stream);
  };
}

}  // namespace baton::kv::test
