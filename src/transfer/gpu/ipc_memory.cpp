#include "gpu/ipc_memory.h"

#include <cstring>
#include <map>

#include "checks.h"

namespace baton::kv {
namespace {

Run allocation_at(std::uint64_t address) {
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  check(cuda().cuMemGetAddressRange(&base, &bytes, address), "find the cache's allocation");
  return {base, bytes};
}

}  // namespace

std::vector<Allocation> list_allocations(const Device& device, const Pool& pool) {
  const Device::Current current(device);
  std::map<std::uint64_t, std::uint64_t> sizes;
  for (const Plane& plane : pool.layout().planes) {
    const Run rows{pool.memory().address() + plane.offset, pool.layout().span_of(plane)};
    const Run whole = allocation_at(rows.address);
    if (!whole.holds(rows)) throw TransferError(describe(plane) + " spans several allocations");
    sizes[whole.address] = whole.bytes;
  }
  std::vector<Allocation> allocations;
  for (const auto [address, bytes] : sizes) {
    Allocation& allocation = allocations.emplace_back(address, bytes);
    if (CUipcMemHandle handle{}; cuda().cuIpcGetMemHandle(&handle, address) == CUDA_SUCCESS) {
      allocation.handle.assign(handle.reserved, sizeof handle.reserved);
    } else {
      export_as_file(device, allocation);
    }
  }
  return allocations;
}

Descriptor export_as_file(const Device& device, const Allocation& allocation) {
  const Device::Current current(device);
  CUmemGenericAllocationHandle memory = 0;
  check(cuda().cuMemRetainAllocationHandle(&memory, to_pointer(allocation.address)),
        "share the cache");
  int file = -1;
  const CUresult exported = cuda().cuMemExportToShareableHandle(
      &file, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  cuda().cuMemRelease(memory);
  check(exported, "share the cache as a file");
  return {file, "export"};
}

// These delegate, so that the destructor undoes the steps before one that throws.
MappedAllocation::MappedAllocation(const Device& device, const Allocation& theirs)
    : MappedAllocation(device, Run{theirs.address, theirs.bytes}) {
  CUipcMemHandle handle{};
  require_within("the size of a handle", theirs.handle.size(), sizeof handle, sizeof handle);
  std::memcpy(&handle, theirs.handle.data(), sizeof handle);
  const Device::Current current(device);
  check(cuda().cuIpcOpenMemHandle(&address_, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "map prefill's cache");
  state_ = State::opened;
  // A kernel that read past the end would break the whole context, and the engine with it.
  if (!allocation_at(address_).holds({address_, theirs.bytes})) {
    throw TransferError("the peer's allocation is smaller than it says");
  }
}

MappedAllocation::MappedAllocation(const Device& device, const Allocation& theirs,
                                   const Descriptor& file)
    : MappedAllocation(device, Run{theirs.address, theirs.bytes}) {
  const Device::Current current(device);
  check(cuda().cuMemAddressReserve(&address_, theirs.bytes, 0, 0, 0), "map prefill's cache");
  state_ = State::reserved;
  CUmemGenericAllocationHandle memory = 0;
  check(cuda().cuMemImportFromShareableHandle(&memory, to_pointer(file.get()),
                                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "map prefill's cache");
  const CUresult mapped = cuda().cuMemMap(address_, theirs.bytes, 0, memory, 0);
  cuda().cuMemRelease(memory);
  check(mapped, "map prefill's cache");
  state_ = State::mapped;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device.handle},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(cuda().cuMemSetAccess(address_, theirs.bytes, &access, 1), "reach prefill's GPU");
}

MappedAllocation::~MappedAllocation() {
  const Device::Current current(device_, std::nothrow);
  if (state_ == State::opened) cuda().cuIpcCloseMemHandle(address_);
  if (state_ == State::mapped) cuda().cuMemUnmap(address_, theirs_.bytes);
  if (state_ >= State::reserved) cuda().cuMemAddressFree(address_, theirs_.bytes);
}

std::optional<std::uint64_t> MappedAllocation::find(Run theirs) const {
  if (!theirs_.holds(theirs)) return std::nullopt;
  return address_ + (theirs.address - theirs_.address);
}

}  // namespace baton::kv
