#pragma once

#include <algorithm>
#include <stdexcept>

#include "gpu/copier.h"
#include "gpu/nccl_api.h"
#include "report.h"
#include "support/cases.h"

// The stages of baton-gpu-check. Each runs in a process of its own, on device 0, and throws if
// something is wrong.
namespace baton::kv::test {

// There is no driver or no device, as opposed to one that does not work.
struct NoGpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void describe_machine(Report& report);
void check_kernels(Report& report);
void check_self_send(Report& report);
void check_transports(Report& report);
void check_faults(Report& report);
void check_dead_peer(Report& report);
void check_four_pairs(Report& report);
void check_settings(Report& report);
void check_capture(Report& report);
void measure_kernels(Report& report);
void measure_pipeline(Report& report);
void measure_busy_gpu(Report& report);

// The first libnccl that is new enough: the loader's, or else one in a Python environment. Call it
// in a process that will not use NCCL, since those that are too old stay loaded.
std::string find_nccl();

inline void require_ok(const std::string& result, const std::string& what) {
  if (result != kOk) throw TransferError(what + ": " + result);
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

// What the check needs of the two libraries beyond what libbaton_kv does.
struct MoreCuda {
  const Library& library = cuda().library;

  BATON_FUNCTION(cuDeviceGetName)
  BATON_FUNCTION(cuDeviceGetAttribute)
  BATON_FUNCTION(cuMemGetInfo)
  BATON_FUNCTION(cuMemcpyDtoDAsync)
  BATON_FUNCTION(cuMemcpyBatchAsync)
  BATON_FUNCTION(cuEventElapsedTime)
  BATON_FUNCTION(cuStreamBeginCapture)
  BATON_FUNCTION(cuStreamEndCapture)
  BATON_FUNCTION(cuGraphDestroy)
};

struct MoreNccl {
  const Library& library = nccl().library;

  BATON_FUNCTION(ncclGroupStart)
  BATON_FUNCTION(ncclGroupEnd)
};

}  // namespace baton::kv::test
