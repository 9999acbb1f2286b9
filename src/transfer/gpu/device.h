#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "gpu/cuda_api.h"
#include "gpu/lane.h"

// A GPU and its resources. All of these throw a TransferError when CUDA fails.
namespace baton::kv {

// A device's primary context, which an engine's runtime shares, with our kernels loaded.
class Device {
 public:
  static Device& get(int ordinal);

  // Makes it the calling thread's for a scope. Everything else in this folder needs that.
  class Current {
   public:
    explicit Current(const Device& device);
    // For destructors, which have nothing to do about a broken context.
    Current(const Device& device, std::nothrow_t);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    CUresult pushed_;
    // Otherwise our calls would fail, and spoil the graph, while any other thread captures one.
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  CUfunction gather = nullptr;
  CUfunction scatter = nullptr;
  CUfunction copy = nullptr;
  CUdevice handle = 0;
  std::string uuid;  // its 16 bytes
  std::string pci_address;
  // NCCL's launches on two communicators of one device must not overlap. See Pair::build_channels
  // for the one exception.
  std::mutex nccl_launches;
  Lane lane;

 private:
  explicit Device(int ordinal);

  CUcontext context_ = nullptr;
};

// Does not wait for the engine's default stream.
class Stream {
 public:
  // The GPU starts the blocks of an urgent stream before those that the model has queued.
  enum class Priority { urgent, usual };

  explicit Stream(Priority priority = Priority::urgent);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  CUstream get() const { return stream_; }
  bool is_idle() const;
  void wait() const;
  // Waits too, but for those who are cleaning up after an error. A broken context runs nothing.
  void drain() const noexcept;

 private:
  CUstream stream_ = nullptr;
};

class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(const Stream& stream) const;
  bool has_passed() const;

 private:
  CUevent event_ = nullptr;
};

// Freeing it waits for the whole device.
class DeviceBuffer {
 public:
  DeviceBuffer(const Device& device, std::uint64_t bytes);
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  std::uint64_t address() const { return address_; }
  void clear(std::uint64_t bytes) const;

 private:
  const Device& device_;
  CUdeviceptr address_ = 0;
};

// Host memory that the device can reach at the same address.
class PinnedBuffer {
 public:
  PinnedBuffer(const Device& device, std::uint64_t bytes);
  PinnedBuffer(const PinnedBuffer&) = delete;
  PinnedBuffer& operator=(const PinnedBuffer&) = delete;
  ~PinnedBuffer();

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  const Device& device_;
  void* data_ = nullptr;
};

}  // namespace baton::kv
