#include "gpu/cuda_api.h"

#include "baton/transfer/error.h"

namespace baton::kv {

const CudaApi& cuda() {
  // Never destroyed, since another thread may still use it when the process exits.
  static const auto* api = new CudaApi;
  return *api;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuda().cuGetErrorString(result, &text);
  throw TransferError(std::string("CUDA cannot ") + action + ": " +
                      (text != nullptr ? text : "error " + std::to_string(result)));
}

}  // namespace baton::kv
