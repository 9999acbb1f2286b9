#include "gpu/device.h"

#include <array>
#include <map>
#include <memory>

#include "baton/transfer/error.h"

#include "frame_job.h"

asm(".section .rodata\n"
    ".balign 16\n"
    "baton_kernel_image:\n"
    ".incbin \"" BATON_KERNEL_IMAGE
    "\"\n"
    ".previous\n");
extern "C" __attribute__((visibility("hidden"))) const char baton_kernel_image[];

namespace baton::kv {
namespace {

bool has_finished(CUresult result) {
  if (result != CUDA_ERROR_NOT_READY) check(result, "finish its work");
  return result == CUDA_SUCCESS;
}

}  // namespace

Device& Device::get(int ordinal) {
  static std::mutex mutex;
  // Never destroyed, since the driver may be gone by the time that statics are.
  static auto* devices = new std::map<int, std::unique_ptr<Device>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = (*devices)[ordinal];
  if (!device) device.reset(new Device(ordinal));
  return *device;
}

// Looking a kernel up loads it. Left to its first launch, that would wait for the whole device.
Device::Device(int ordinal) {
  check(cuda().cuInit(0), "start");
  int driver = 0;
  check(cuda().cuDriverGetVersion(&driver), "tell its version");
  if (driver / 1000 < CUDA_VERSION / 1000) {
    throw TransferError("the driver is for CUDA " + std::to_string(driver / 1000) +
                        ", and this libbaton_kv was built with CUDA " +
                        std::to_string(CUDA_VERSION / 1000));
  }
  check(cuda().cuDeviceGet(&handle, ordinal), ("find device " + std::to_string(ordinal)).c_str());
  CUuuid id{};
  check(cuda().cuDeviceGetUuid(&id, handle), "name the device");
  uuid.assign(id.bytes, sizeof id.bytes);
  std::array<char, 32> bus{};
  check(cuda().cuDeviceGetPCIBusId(bus.data(), bus.size(), handle), "name the device");
  pci_address = bus.data();
  check(cuda().cuDevicePrimaryCtxRetain(&context_, handle), "open the device");
  const Current current(*this);
  CUmodule module = nullptr;
  check(cuda().cuModuleLoadData(&module, baton_kernel_image), "load our kernels");
  check(cuda().cuModuleGetFunction(&gather, module, kernels::kGatherName), "load our kernels");
  check(cuda().cuModuleGetFunction(&scatter, module, kernels::kScatterName), "load our kernels");
  check(cuda().cuModuleGetFunction(&copy, module, kernels::kCopyName), "load our kernels");
}

Device::Current::Current(const Device& device, std::nothrow_t)
    : pushed_(cuda().cuCtxPushCurrent(device.context_)) {
  cuda().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Device::Current::Current(const Device& device) : Current(device, std::nothrow) {
  check(pushed_, "use the device");
}

Device::Current::~Current() {
  cuda().cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  if (pushed_ == CUDA_SUCCESS) cuda().cuCtxPopCurrent(&popped);
}

Stream::Stream(Priority priority) {
  int least = 0;
  int greatest = 0;
  check(cuda().cuCtxGetStreamPriorityRange(&least, &greatest), "make a stream");
  check(cuda().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING,
                                          priority == Priority::urgent ? greatest : least),
        "make a stream");
}

Stream::~Stream() {
  cuda().cuStreamDestroy(stream_);
}

bool Stream::is_idle() const {
  return has_finished(cuda().cuStreamQuery(stream_));
}

void Stream::wait() const {
  check(cuda().cuStreamSynchronize(stream_), "finish its work");
}

void Stream::drain() const noexcept {
  cuda().cuStreamSynchronize(stream_);
}

Event::Event() {
  check(cuda().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "make an event");
}

Event::~Event() {
  cuda().cuEventDestroy(event_);
}

void Event::record(const Stream& stream) const {
  check(cuda().cuEventRecord(event_, stream.get()), "record an event");
}

bool Event::has_passed() const {
  return has_finished(cuda().cuEventQuery(event_));
}

DeviceBuffer::DeviceBuffer(const Device& device, std::uint64_t bytes) : device_(device) {
  const Device::Current current(device);
  check(cuda().cuMemAlloc(&address_, bytes), ("get " + std::to_string(bytes) + " bytes").c_str());
}

void DeviceBuffer::clear(std::uint64_t bytes) const {
  const Device::Current current(device_);
  const Stream stream;
  check(cuda().cuMemsetD8Async(address_, 0, bytes, stream.get()), "clear memory");
  stream.wait();
}

DeviceBuffer::~DeviceBuffer() {
  const Device::Current current(device_, std::nothrow);
  cuda().cuMemFree(address_);
}

PinnedBuffer::PinnedBuffer(const Device& device, std::uint64_t bytes) : device_(device) {
  const Device::Current current(device);
  check(cuda().cuMemHostAlloc(&data_, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "pin host memory");
}

PinnedBuffer::~PinnedBuffer() {
  const Device::Current current(device_, std::nothrow);
  cuda().cuMemFreeHost(data_);
}

}  // namespace baton::kv
