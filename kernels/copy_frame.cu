#include "copy_frame.h"

namespace baton::kv::kernels {
namespace {

// Nothing that a kernel reads is written while it runs, so loads may take the read-only path. A
// sender that has given up may write to its pages, but the copy is then thrown away.
struct GlobalMemory {
  template <class T>
  __device__ static T load(std::uint64_t address) {
    if constexpr (sizeof(T) % sizeof(uint4) == 0) {
      uint4 parts[sizeof(T) / sizeof(uint4)];
      for (std::size_t i = 0; i < sizeof(T) / sizeof(uint4); ++i) {
        parts[i] = __ldg(reinterpret_cast<const uint4*>(address) + i);
      }
      T value;
      memcpy(&value, parts, sizeof value);
      return value;
    } else {
      return __ldg(reinterpret_cast<const T*>(address));
    }
  }

  template <class T>
  __device__ static void store(std::uint64_t address, T value) {
    if constexpr (sizeof(T) == sizeof(uint4)) {
      uint4 whole;
      memcpy(&whole, &value, sizeof whole);
      __stwb(reinterpret_cast<uint4*>(address), whole);
    } else {
      __stwb(reinterpret_cast<T*>(address), value);
    }
  }
};

__device__ ThreadPlace own_place() {
  return {threadIdx.x, blockIdx.x, gridDim.x};
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    baton_gather(const __grid_constant__ FrameJob job) {
  gather<GlobalMemory>(job, own_place());
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    baton_scatter(const __grid_constant__ FrameJob job) {
  scatter<GlobalMemory>(job, own_place());
}

// It keeps two slices in registers, which leaves room for one block less.
extern "C" __global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm - 1)
    baton_copy(const __grid_constant__ CopyJob job) {
  copy<GlobalMemory>(job, own_place());
}

}  // namespace baton::kv::kernels
