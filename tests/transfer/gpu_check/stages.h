#pragma once

#include "gpu/copier.h"
#include "gpu/nccl_api.h"
#include "support/cases.h"

// The stages of baton-gpu-check. Each runs in a process of its own, on device 0. It prints what it
// finds, throws if something is wrong, and returns whether it met its speed bars.
namespace baton::kv::test {

struct Scale {
  // A few megabytes, which show that it works and nothing about speed.
  bool small = false;
};

bool check_kernels(Scale scale);
bool check_self_send(Scale scale);
bool check_two_processes(Scale scale);
bool measure_kernels(Scale scale);
bool measure_pipeline(Scale scale);

inline void require_ok(const std::string& result, const std::string& what) {
  if (result != kOk) throw TransferError(what + ": " + result);
}

// Prints a ratio beside its bar. Returns whether it is met, or cannot be judged.
bool report(const std::string& what, double ratio, double bar, Scale scale);

// What the check needs of the two libraries beyond what libbaton_kv does.
struct MoreCuda {
  const Library& library = cuda().library;

  BATON_FUNCTION(cuDeviceGetName)
  BATON_FUNCTION(cuMemcpyDtoDAsync)
  BATON_FUNCTION(cuEventElapsedTime)
};

struct MoreNccl {
  const Library& library = nccl().library;

  BATON_FUNCTION(ncclGroupStart)
  BATON_FUNCTION(ncclGroupEnd)
};

}  // namespace baton::kv::test
