#pragma once

#include "gpu/device.h"
#include "wire/messages.h"

// One process's CUDA allocations, mapped into another on the same host. Memory from cuMemAlloc is
// shared by a handle. Memory that its owner has mapped itself, as vLLM does, is shared as a file.
namespace baton::kv {

// Those that hold the pool's planes, by address. Throws a TransferError if one cannot be shared.
std::vector<Allocation> list_allocations(const Device& device, const Pool& pool);
// For one that has no handle.
Descriptor export_as_file(const Device& device, const Allocation& allocation);

// A peer's allocation in our address space. It keeps the memory from being freed, even once the
// peer has died.
class MappedAllocation {
 public:
  MappedAllocation(const Device& device, const Allocation& theirs);
  MappedAllocation(const Device& device, const Allocation& theirs, const Descriptor& file);
  MappedAllocation(const MappedAllocation&) = delete;
  MappedAllocation& operator=(const MappedAllocation&) = delete;
  ~MappedAllocation();

  // Where a range of the peer's lies for us, if this holds all of it.
  std::optional<std::uint64_t> find(Run theirs) const;

 private:
  enum class State { none, opened, reserved, mapped };

  MappedAllocation(const Device& device, Run theirs) : device_(device), theirs_(theirs) {}

  const Device& device_;
  Run theirs_;
  CUdeviceptr address_ = 0;
  State state_ = State::none;
};

}  // namespace baton::kv
