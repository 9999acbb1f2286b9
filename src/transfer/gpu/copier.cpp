#include "gpu/copier.h"

#include <array>
#include <cstring>

#include "checks.h"

namespace baton::kv {
namespace {

// Enough for the most slices of a layout, and the most pages of a Data.
constexpr std::uint64_t kTableBytes = 512 << 10;

}  // namespace

Copier::Copier(const Device& device)
    : verdict_(sizeof(std::uint32_t)), host_tables_(kTableBytes), tables_(device, kTableBytes) {}

void Copier::start(CUfunction kernel, const Launch& launch, std::uint64_t frame,
                   kernels::Word16 stamp) {
  const std::size_t slice_bytes = std::span(launch.slices).size_bytes();
  const std::size_t table_bytes = slice_bytes + launch.pages.size_bytes();
  require_within("the size of a frame's tables", table_bytes, 0, kTableBytes);
  std::memcpy(host_tables_.data(), launch.slices.data(), slice_bytes);
  std::memcpy(host_tables_.data() + slice_bytes, launch.pages.data(), launch.pages.size_bytes());
  std::memset(verdict_.data(), 0, sizeof(std::uint32_t));
  check(
      cuda().cuMemcpyHtoDAsync(tables_.address(), host_tables_.data(), table_bytes, stream_.get()),
      "upload a frame's tables");

  kernels::FrameJob job = launch.job;
  job.stamp = stamp;
  job.frame = frame;
  job.slices = tables_.address();
  job.pages = tables_.address() + slice_bytes;
  job.verdict = address_of(verdict_.data());
  std::array<void*, 1> arguments{&job};
  check(cuda().cuLaunchKernel(kernel, launch.blocks, 1, 1, kernels::kBlockThreads, 1, 1, 0,
                              stream_.get(), arguments.data(), nullptr),
        "launch a kernel");
}

bool Copier::found_stamp() const {
  std::uint32_t verdict = 0;
  std::memcpy(&verdict, verdict_.data(), sizeof verdict);
  return verdict == 1;
}

}  // namespace baton::kv
