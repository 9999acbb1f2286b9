#pragma once

#include <memory>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "library.h"

namespace baton::kv {

// The rest of libfabric's interface is inline, and goes through the objects that these make.
struct FabricApi {
  Library library{"BATON_FABRIC_LIBRARY", "libfabric.so.1", "RDMA needs libfabric"};

  BATON_FUNCTION(fi_version)
  BATON_FUNCTION(fi_getinfo)
  BATON_FUNCTION(fi_dupinfo)
  BATON_FUNCTION(fi_freeinfo)
  BATON_FUNCTION(fi_fabric)
  BATON_FUNCTION(fi_strerror)
};

// Sets the variables that libfabric reads when it starts. Another thread's getenv would race with
// that, so it is done as an end is made, and not by a transfer.
void set_fabric_environment();

// Loads libfabric when it is first called. Throws a TransferError if that fails.
const FabricApi& fabric();

// Throws a TransferError if `result` is one of libfabric's negative error numbers.
void check_fabric(std::int64_t result, const char* action);

struct FabricDeleter {
  void operator()(fi_info* info) const { fabric().fi_freeinfo(info); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};

template <class T>
using FabricPtr = std::unique_ptr<T, FabricDeleter>;

// Calls `open` with the place for its result.
template <class T, class Open>
FabricPtr<T> open_fabric_object(const char* action, Open open) {
  T* object = nullptr;
  check_fabric(open(&object), action);
  return FabricPtr<T>(object);
}

}  // namespace baton::kv
