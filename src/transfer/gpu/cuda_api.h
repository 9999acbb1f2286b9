#pragma once

#include <cuda.h>

#include "library.h"

namespace baton::kv {

// The driver's interface, unlike the runtime's, cannot clash with an engine's own CUDA version.
struct CudaApi {
  Library library{"BATON_CUDA_LIBRARY", "libcuda.so.1", "A cache on a GPU needs NVIDIA's driver"};

  BATON_FUNCTION(cuInit)
  BATON_FUNCTION(cuDriverGetVersion)
  BATON_FUNCTION(cuGetErrorString)
  BATON_FUNCTION(cuDeviceGet)
  BATON_FUNCTION(cuDeviceGetUuid)
  BATON_FUNCTION(cuDeviceGetPCIBusId)
  BATON_FUNCTION(cuDevicePrimaryCtxRetain)
  BATON_FUNCTION(cuCtxPushCurrent)
  BATON_FUNCTION(cuCtxPopCurrent)
  BATON_FUNCTION(cuCtxGetStreamPriorityRange)
  BATON_FUNCTION(cuThreadExchangeStreamCaptureMode)
  BATON_FUNCTION(cuModuleLoadData)
  BATON_FUNCTION(cuModuleGetFunction)
  BATON_FUNCTION(cuLaunchKernel)
  BATON_FUNCTION(cuMemAlloc)
  BATON_FUNCTION(cuMemFree)
  BATON_FUNCTION(cuMemHostAlloc)
  BATON_FUNCTION(cuMemFreeHost)
  BATON_FUNCTION(cuMemGetAddressRange)
  BATON_FUNCTION(cuPointerGetAttribute)
  BATON_FUNCTION(cuIpcGetMemHandle)
  BATON_FUNCTION(cuIpcOpenMemHandle)
  BATON_FUNCTION(cuIpcCloseMemHandle)
  BATON_FUNCTION(cuMemRetainAllocationHandle)
  BATON_FUNCTION(cuMemExportToShareableHandle)
  BATON_FUNCTION(cuMemImportFromShareableHandle)
  BATON_FUNCTION(cuMemRelease)
  BATON_FUNCTION(cuMemAddressReserve)
  BATON_FUNCTION(cuMemAddressFree)
  BATON_FUNCTION(cuMemMap)
  BATON_FUNCTION(cuMemUnmap)
  BATON_FUNCTION(cuMemSetAccess)
  BATON_FUNCTION(cuMemsetD8Async)
  BATON_FUNCTION(cuMemcpyHtoDAsync)
  BATON_FUNCTION(cuMemcpyDtoHAsync)
  BATON_FUNCTION(cuStreamCreateWithPriority)
  BATON_FUNCTION(cuStreamDestroy)
  BATON_FUNCTION(cuStreamQuery)
  BATON_FUNCTION(cuStreamSynchronize)
  BATON_FUNCTION(cuEventCreate)
  BATON_FUNCTION(cuEventDestroy)
  BATON_FUNCTION(cuEventRecord)
  BATON_FUNCTION(cuEventQuery)
};

// Loads the driver when it is first called. Throws a TransferError if that fails.
const CudaApi& cuda();

// Throws a TransferError unless `result` is success.
void check(CUresult result, const char* action);

}  // namespace baton::kv
