#include <limits>

#include "baton/transfer/memory.h"

#include "gpu/device.h"

namespace baton::kv {
namespace {

class DeviceMemory final : public Memory {
 public:
  explicit DeviceMemory(int ordinal)
      : Memory(0, std::numeric_limits<std::uint64_t>::max()),
        ordinal_(ordinal),
        device_(Device::get(ordinal)) {}

  DeviceMemory(int ordinal, std::unique_ptr<DeviceBuffer> buffer, std::uint64_t bytes)
      : Memory(buffer->address(), bytes),
        ordinal_(ordinal),
        device_(Device::get(ordinal)),
        buffer_(std::move(buffer)) {}

  std::optional<int> device() const override { return ordinal_; }

  // It stays 0 where nothing is mapped.
  std::uint64_t allocation_id(std::uint64_t address) const override {
    const Device::Current current(device_, std::nothrow);
    unsigned long long id = 0;
    cuda().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
    return id;
  }

  void read(std::span<const Run> runs, std::byte* packed) const override {
    copy(runs, [&](Run run, std::uint64_t offset, CUstream stream) {
      return cuda().cuMemcpyDtoHAsync(packed + offset, run.address, run.bytes, stream);
    });
  }

  void write(std::span<const Run> runs, const std::byte* packed) const override {
    copy(runs, [&](Run run, std::uint64_t offset, CUstream stream) {
      return cuda().cuMemcpyHtoDAsync(run.address, packed + offset, run.bytes, stream);
    });
  }

 private:
  template <class CopyRun>
  void copy(std::span<const Run> runs, CopyRun copy_run) const {
    const Device::Current current(device_);
    const Stream stream;
    CUresult result = CUDA_SUCCESS;
    std::uint64_t offset = 0;
    for (auto run = runs.begin(); run != runs.end() && result == CUDA_SUCCESS; ++run) {
      result = copy_run(*run, offset, stream.get());
      offset += run->bytes;
    }
    stream.wait();
    check(result, "copy rows");
  }

  int ordinal_;
  const Device& device_;
  std::unique_ptr<DeviceBuffer> buffer_;
};

}  // namespace

std::shared_ptr<Memory> Memory::allocate_on_device(std::uint64_t bytes, int device) {
  auto buffer = std::make_unique<DeviceBuffer>(Device::get(device), bytes);
  buffer->clear(bytes);
  return std::make_shared<DeviceMemory>(device, std::move(buffer), bytes);
}

std::shared_ptr<Memory> Memory::borrow_on_device(int device) {
  return std::make_shared<DeviceMemory>(device);
}

}  // namespace baton::kv
