// The real libfabric with one more provider, "gpu": its tcp provider, made to take the stand-in's
// device addresses as a provider with GPUDirect RDMA takes a GPU's.

#include <cstring>
#include <string_view>
#include <vector>

#include <dlfcn.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "machine.h"

using namespace standin;

namespace {

template <class Function>
Function* real(const char* name) {
  static void* library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  require(library != nullptr, "the stand-in needs libfabric");
  return reinterpret_cast<Function*>(dlsym(library, name));
}

#define REAL(name) real<decltype(name)>(#name)

// The provider's own table of operations, and ours, which replaces some of them.
template <class Table>
struct Patch {
  static inline Table original;

  static void apply(Table*& table, void (*change)(Table&)) {
    static Table patched = [&] {
      Table copy = original = *table;
      change(copy);
      return copy;
    }();
    table = &patched;
  }
};

bool is_on_device(const iovec& bytes) {
  return (reinterpret_cast<std::uint64_t>(bytes.iov_base) & kDeviceBit) != 0;
}

iovec on_host(const iovec& bytes) {
  if (!is_on_device(bytes)) return bytes;
  const std::scoped_lock lock(Machine::get().mutex);
  return {Machine::get().reach(reinterpret_cast<std::uint64_t>(bytes.iov_base), bytes.iov_len),
          bytes.iov_len};
}

int register_memory(fid* domain, const fi_mr_attr* request, std::uint64_t flags, fid_mr** made) {
  const bool on_device = is_on_device(*request->mr_iov);
  require(request->iface == (on_device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM),
          "a registration names its kind of memory");
  if (on_device) require(request->device.cuda == current_device(), "a registration names its GPU");
  const iovec bytes = on_host(*request->mr_iov);
  fi_mr_attr plain = *request;
  plain.mr_iov = &bytes;
  plain.iface = FI_HMEM_SYSTEM;
  return Patch<fi_ops_mr>::original.regattr(domain, &plain, flags, made);
}

ssize_t post_read(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  std::vector<iovec> local;
  for (std::size_t index = 0; index < message->iov_count; ++index) {
    require(message->desc[index] != nullptr, "a read names the registration that it writes to");
    local.push_back(on_host(message->msg_iov[index]));
  }
  fi_msg_rma plain = *message;
  plain.msg_iov = local.data();
  return Patch<fi_ops_rma>::original.readmsg(endpoint, &plain, flags);
}

// Calls `open` with the description as the real provider gave it.
int without_gpus(const fi_info* info, const std::function<int(fi_info*)>& open) {
  fi_info plain = *info;
  plain.caps &= ~FI_HMEM;
  return open(&plain);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
  const int result = without_gpus(info, [&](fi_info* plain) {
    return Patch<fi_ops_domain>::original.endpoint(domain, plain, made, context);
  });
  if (result == 0)
    Patch<fi_ops_rma>::apply((*made)->rma, [](auto& ops) { ops.readmsg = post_read; });
  return result;
}

int open_domain(fid_fabric* network, fi_info* info, fid_domain** made, void* context) {
  const int result = without_gpus(info, [&](fi_info* plain) {
    return Patch<fi_ops_fabric>::original.domain(network, plain, made, context);
  });
  if (result != 0 || (info->caps & FI_HMEM) == 0) return result;
  Patch<fi_ops_mr>::apply((*made)->mr, [](auto& ops) { ops.regattr = register_memory; });
  Patch<fi_ops_domain>::apply((*made)->ops, [](auto& ops) { ops.endpoint = open_endpoint; });
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** found) {
  if (std::string_view(hints->fabric_attr->prov_name) != "gpu") {
    return REAL(fi_getinfo)(version, node, service, flags, hints, found);
  }
  fi_info* plain = fi_dupinfo(hints);
  plain->caps &= ~FI_HMEM;
  std::memcpy(plain->fabric_attr->prov_name, "tcp", 3);
  const int result = REAL(fi_getinfo)(version, node, service, flags, plain, found);
  fi_freeinfo(plain);
  for (fi_info* info = *found; result == 0 && info != nullptr; info = info->next) {
    info->caps |= hints->caps & FI_HMEM;
  }
  return result;
}

int fi_fabric(fi_fabric_attr* request, fid_fabric** made, void* context) {
  const int result = REAL(fi_fabric)(request, made, context);
  if (result == 0 && std::string_view(request->prov_name).starts_with("tcp")) {
    Patch<fi_ops_fabric>::apply((*made)->ops, [](auto& ops) { ops.domain = open_domain; });
  }
  return result;
}

std::uint32_t fi_version() {
  return REAL(fi_version)();
}

fi_info* fi_dupinfo(const fi_info* info) {
  return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(fi_info* info) {
  REAL(fi_freeinfo)(info);
}

const char* fi_strerror(int number) {
  return REAL(fi_strerror)(number);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
