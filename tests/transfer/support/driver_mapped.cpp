#include "gpu/device.h"
#include "group.h"

namespace baton::kv::test {
namespace {

struct MappingApi {
  const Library& library = cuda().library;

  BATON_FUNCTION(cuMemGetAllocationGranularity)
  BATON_FUNCTION(cuMemCreate)
};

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
  const MappingApi more;
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  std::size_t step = 0;
  check(more.cuMemGetAllocationGranularity(&step, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM), "map");
  const std::uint64_t size = (bytes + step - 1) / step * step;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  check(more.cuMemCreate(&memory, size, &kind, 0), "make memory");
  check(cuda().cuMemAddressReserve(&address, size, 0, 0, 0), "map memory");
  check(cuda().cuMemMap(address, size, 0, memory, 0), "map memory");
  cuda().cuMemRelease(memory);
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(cuda().cuMemSetAccess(address, size, &access, 1), "map memory");
  return std::make_shared<DriverMapped>(Run{address, size}, bytes, device);
}

}  // namespace baton::kv::test
