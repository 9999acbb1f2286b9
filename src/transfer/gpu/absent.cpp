// Stands for this folder in a build that has found no CUDA Toolkit or no NCCL.

#include "transports/transport.h"

namespace baton::kv {

std::shared_ptr<Memory> Memory::borrow_on_device(int) {
  throw TransferError("this libbaton_kv has no GPU support; build it where nvcc and nccl.h are");
}

std::shared_ptr<Memory> Memory::allocate_on_device(std::uint64_t, int device) {
  return borrow_on_device(device);
}

std::unique_ptr<Staging> make_device_staging(int device, const Options&) {
  Memory::borrow_on_device(device);
  return nullptr;
}

std::unique_ptr<Transport> make_ipc_transport(End&) {
  return nullptr;
}

std::unique_ptr<Transport> make_nccl_transport(End&) {
  return nullptr;
}

}  // namespace baton::kv
