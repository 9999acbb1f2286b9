#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <memory>

#include "copy_frame.h"
#include "machine.h"

using namespace standin;
using namespace baton::kv::kernels;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct CUfunc_st {
  // Copies the argument, as a launch does.
  std::function<void(ThreadPlace)> (*bind)(const void* argument);
};

struct CUevent_st {
  using Moment = std::optional<std::chrono::steady_clock::time_point>;
  // Of its last record. One that was never recorded has passed.
  std::shared_ptr<Moment> passed = std::make_shared<Moment>(std::in_place);
};

namespace {

std::atomic<CUstream> capturing = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct DeviceMemory {
  template <class T>
  static T* at(std::uint64_t address) {
    require(address % alignof(T) == 0, "a kernel's access must be aligned");
    return reinterpret_cast<T*>(Machine::get().reach(address, sizeof(T)));
  }
  template <class T>
  static T load(std::uint64_t address) {
    return *at<T>(address);
  }
  template <class T>
  static void store(std::uint64_t address, T value) {
    *at<T>(address) = value;
  }
};

template <class Job, void (*body)(const Job&, ThreadPlace)>
std::function<void(ThreadPlace)> bind_job(const void* argument) {
  return [job = *static_cast<const Job*>(argument)](ThreadPlace place) { body(job, place); };
}

CUresult defer(CUstream stream, const std::function<void(Machine&)>& action) {
  if (stream == capturing) return CUDA_SUCCESS;
  return locked([&](Machine& machine, auto&) {
    machine.enqueue(stream, [action] {
      action(Machine::get());
      return true;
    });
  });
}

}  // namespace

void standin::require_no_capture() {
  require(capturing == nullptr || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
          "during a capture, only a relaxed thread may allocate, free, query or wait");
}

CUresult cuInit(unsigned) {
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = result == CUDA_ERROR_INVALID_DEVICE            ? "invalid device ordinal"
          : result == CUDA_ERROR_INVALID_CONTEXT         ? "invalid device context"
          : result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED ? "peer access is not supported"
                                                         : "invalid argument";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal < kDevices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  *uuid = {{static_cast<char>(device)}};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int capacity, CUdevice device) {
  std::snprintf(text, capacity, "FFFF:%02X:00.0", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice) {
  std::snprintf(name, capacity, "a stand-in on the CPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  require(attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, "it knows one attribute");
  *value = 1;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static std::array<CUctx_st, kDevices> contexts{{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}}};
  *context = &contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  current_device();
  context_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule*, const void* image) {
  current_device();
  require(*static_cast<const std::uint32_t*>(image) == 0xba55ed50, "a module is a fat binary");
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  static std::map<std::string, CUfunc_st> kernels{
      {kGatherName, {bind_job<FrameJob, gather<DeviceMemory>>}},
      {kScatterName, {bind_job<FrameJob, scatter<DeviceMemory>>}},
      {kCopyName, {bind_job<CopyJob, copy<DeviceMemory>>}}};
  *function = &kernels.at(name);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned, unsigned, unsigned, CUstream stream,
                        void** arguments, void**) {
  require(blocks_x > 0 && blocks_y == 1 && blocks_z == 1, "a grid is one row of blocks");
  return defer(stream, [=, body = kernel->bind(arguments[0])](Machine&) {
    for (unsigned block = 0; block < blocks_x; ++block) {
      for (unsigned thread = 0; thread < threads; ++thread) {
        body({thread, block, blocks_x});
      }
    }
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return defer(stream, [=](Machine& m) { std::memset(m.reach(to, bytes), value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return defer(stream, [=](Machine& m) { std::memcpy(m.reach(to, bytes), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return defer(stream, [=](Machine& m) { std::memcpy(to, m.reach(from, bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return defer(stream,
               [=](Machine& m) { std::memcpy(m.reach(to, bytes), m.reach(from, bytes), bytes); });
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* bytes, size_t count,
                            CUmemcpyAttributes*, size_t*, size_t, CUstream stream) {
  for (size_t i = 0; i < count; ++i) cuMemcpyDtoDAsync(to[i], from[i], bytes[i], stream);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  return locked([&](Machine& machine, auto&) {
    *stream = new CUstream_st{current_device(), machine.random()};
    machine.streams.insert(*stream);
    ++machine.live_objects;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return locked([&](Machine& machine, auto&) {
    require(stream->queue.empty() && !stream->awaits_nccl, "work must not outlive its stream");
    machine.streams.erase(stream);
    --machine.live_objects;
    delete stream;
  });
}

CUresult cuStreamQuery(CUstream stream) {
  require_no_capture();
  const std::scoped_lock lock(Machine::get().mutex);
  return stream->queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  require_no_capture();
  return locked([&](Machine& machine, Machine::Lock& lock) { machine.wait_for(lock, stream); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return locked([&](Machine&, auto&) { capturing = stream; });
}

CUresult cuStreamEndCapture(CUstream, CUgraph*) {
  return locked([&](Machine&, auto&) { capturing = nullptr; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph) {
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return locked([&](Machine& machine, auto&) {
    *event = new CUevent_st;
    ++machine.live_objects;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return locked([&](Machine& machine, auto&) {
    --machine.live_objects;
    delete event;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->passed = std::make_shared<CUevent_st::Moment>();
  return defer(stream,
               [passed = event->passed](Machine&) { *passed = std::chrono::steady_clock::now(); });
}

CUresult cuEventQuery(CUevent event) {
  require_no_capture();
  const std::scoped_lock lock(Machine::get().mutex);
  return event->passed->has_value() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return locked([&](Machine&, auto&) {
    require(*start->passed && *end->passed, "only events that have passed can be timed");
    *milliseconds =
        std::chrono::duration<float, std::milli>(**end->passed - **start->passed).count();
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
