#include "gpu/device.h"
#include "group.h"

namespace baton::kv::test {
namespace {

struct MappingApi {
  const Library& library = cuda().library;

  BATON_FUNCTION(cuMemGetAllocationGranularity)
  BATON_FUNCTION(cuMemCreate)
};

CUmemAllocationProp shareable_on(int device) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

std::uint64_t rounded_up(std::uint64_t bytes, int device) {
  const CUmemAllocationProp kind = shareable_on(device);
  std::size_t step = 0;
  check(MappingApi().cuMemGetAllocationGranularity(&step, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "map memory");
  return (bytes + step - 1) / step * step;
}

void map_new_memory(Run reserved, int device) {
  const CUmemAllocationProp kind = shareable_on(device);
  CUmemGenericAllocationHandle memory = 0;
  check(MappingApi().cuMemCreate(&memory, reserved.bytes, &kind, 0), "make memory");
  check(cuda().cuMemMap(reserved.address, reserved.bytes, 0, memory, 0), "map memory");
  cuda().cuMemRelease(memory);
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(cuda().cuMemSetAccess(reserved.address, reserved.bytes, &access, 1), "map memory");
}

class DriverMapped final : public Memory {
 public:
  DriverMapped(Run mapped, std::uint64_t bytes, int device)
      : Memory(mapped.address, bytes),
        mapped_(mapped),
        ordinal_(device),
        copies_(borrow_on_device(device)) {}

  ~DriverMapped() override {
    const Device::Current current(Device::get(ordinal_), std::nothrow);
    cuda().cuMemUnmap(mapped_.address, mapped_.bytes);
    cuda().cuMemAddressFree(mapped_.address, mapped_.bytes);
  }

  std::optional<int> device() const override { return ordinal_; }
  std::uint64_t allocation_id(std::uint64_t address) const override {
    return copies_->allocation_id(address);
  }
  void read(std::span<const Run> runs, std::byte* packed) const override {
    copies_->read(runs, packed);
  }
  void write(std::span<const Run> runs, const std::byte* packed) const override {
    copies_->write(runs, packed);
  }

 private:
  Run mapped_;
  int ordinal_;
  std::shared_ptr<Memory> copies_;
};

}  // namespace

std::shared_ptr<Memory> allocate_driver_mapped(std::uint64_t bytes, int device) {
  const Device::Current current(Device::get(device));
  const std::uint64_t size = rounded_up(bytes, device);
  CUdeviceptr address = 0;
  check(cuda().cuMemAddressReserve(&address, size, 0, 0, 0), "map memory");
  map_new_memory({address, size}, device);
  return std::make_shared<DriverMapped>(Run{address, size}, bytes, device);
}

void replace_driver_mapped(const Memory& memory) {
  const int device = memory.device().value_or(0);
  const Device::Current current(Device::get(device));
  const Run mapped{memory.address(), rounded_up(memory.size(), device)};
  check(cuda().cuMemUnmap(mapped.address, mapped.bytes), "unmap memory");
  map_new_memory(mapped, device);
}

}  // namespace baton::kv::test
