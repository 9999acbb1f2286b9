// Allocating memory, and sharing it with other processes.

#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "controls.h"
#include "machine.h"

using namespace standin;

namespace {

using Kind = AddressSpace::Kind;

constexpr std::uint64_t kGranularity = 64 << 10;

struct IpcHandle {
  pid_t process;
  int file;
  int device;
};

// What a CUmemGenericAllocationHandle stands for.
struct Physical {
  int file;
  int device;  // or -1 if it was imported
};

Physical& physical(CUmemGenericAllocationHandle handle) {
  return *reinterpret_cast<Physical*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

CUresult make_handle(CUmemGenericAllocationHandle* handle, Physical memory) {
  return locked([&](Machine& machine, auto&) {
    *handle = reinterpret_cast<std::uint64_t>(new Physical(memory));
    ++machine.live_objects;
  });
}

std::uint64_t size_of(int file) {
  struct stat facts{};
  fstat(file, &facts);
  return facts.st_size;
}

CUresult free_memory(std::uint64_t address, Kind kind) {
  require_no_capture();
  return locked([&](Machine& machine, Machine::Lock& lock) {
    machine.wait_for_device(lock);
    machine.memory.remove(address, kind);
  });
}

// A copy, since the lock is gone.
std::optional<AddressSpace::Range> range_at(std::uint64_t address) {
  current_device();
  const std::scoped_lock lock(Machine::get().mutex);
  const AddressSpace::Range* range = Machine::get().memory.find(address);
  return range != nullptr ? std::optional(*range) : std::nullopt;
}

AddressSpace::Range& whole_range(Machine& machine, std::uint64_t address, std::uint64_t bytes) {
  AddressSpace::Range* range = machine.memory.find(address);
  require(range != nullptr && range->address == address && range->bytes == bytes,
          "a reserved range is mapped whole");
  return *range;
}

bool has_peer_access() {
  const std::scoped_lock lock(Machine::get().mutex);
  return Machine::get().has_peer_access;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  require_no_capture();
  return locked([&](Machine& machine, auto&) {
    *address =
        machine.memory.add({Kind::allocated, bytes, make_memory_file(bytes), current_device()});
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return free_memory(address, Kind::allocated);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = std::uint64_t{80} << 30;
  *free = *total - standin_device_bytes(current_device());
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  require_no_capture();
  return locked([&](Machine& machine, auto&) {
    *memory = machine.reach(machine.memory.add({Kind::pinned, bytes}), bytes);
  });
}

CUresult cuMemFreeHost(void* memory) {
  return free_memory(reinterpret_cast<std::uint64_t>(memory), Kind::pinned);
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  const auto range = range_at(address);
  if (!range || range->kind == Kind::reserved) return CUDA_ERROR_NOT_FOUND;
  *base = range->address;
  *bytes = range->bytes;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  require(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID, "it knows one attribute");
  const auto range = range_at(address);
  if (!range || range->kind == Kind::reserved) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<unsigned long long*>(value) = range->id;
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const auto range = range_at(address);
  if (!range || range->kind != Kind::allocated) return CUDA_ERROR_INVALID_VALUE;
  const IpcHandle content{getpid(), range->file, range->device};
  std::memcpy(handle, &content, sizeof content);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  require_no_capture();
  IpcHandle content{};
  std::memcpy(&content, &handle, sizeof content);
  if (content.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (content.device != current_device() && !has_peer_access()) {
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  }
  const std::string path =
      "/proc/" + std::to_string(content.process) + "/fd/" + std::to_string(content.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return CUDA_ERROR_INVALID_VALUE;
  return locked([&](Machine& machine, auto&) {
    *address = machine.memory.add({Kind::opened, size_of(file), file});
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return free_memory(address, Kind::opened);
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  *bytes = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  require(bytes % kGranularity == 0, "memory is made in whole granules");
  return make_handle(handle, {make_memory_file(bytes), properties->location.id});
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const auto range = range_at(reinterpret_cast<std::uint64_t>(address));
  if (!range || range->kind != Kind::accessible) return CUDA_ERROR_INVALID_VALUE;
  return make_handle(handle, {dup(range->file), range->device});
}

CUresult cuMemExportToShareableHandle(void* file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long) {
  *static_cast<int*>(file) = dup(physical(handle).file);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* file,
                                        CUmemAllocationHandleType) {
  return make_handle(handle, {dup(static_cast<int>(reinterpret_cast<std::intptr_t>(file))), -1});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return locked([&](Machine& machine, auto&) {
    close(physical(handle).file);
    delete &physical(handle);
    --machine.live_objects;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  if (bytes == 0 || bytes % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  return locked(
      [&](Machine& machine, auto&) { *address = machine.memory.add({Kind::reserved, bytes}); });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
  return locked([&](Machine& machine, auto&) { machine.memory.remove(address, Kind::reserved); });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  const Physical& memory = physical(handle);
  if (bytes != size_of(memory.file)) return CUDA_ERROR_INVALID_VALUE;
  return locked([&](Machine& machine, auto&) {
    machine.memory.map(whole_range(machine, address, bytes), dup(memory.file), memory.device);
  });
}

// It does not wait for kernels, so one that still reads the range breaks a rule.
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return locked(
      [&](Machine& machine, auto&) { machine.memory.unmap(whole_range(machine, address, bytes)); });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access, size_t) {
  const auto range = range_at(address);
  if (range && range->device != access->location.id && !has_peer_access()) {
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  }
  return locked([&](Machine& machine, auto&) {
    whole_range(machine, address, bytes).kind = Kind::accessible;
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
