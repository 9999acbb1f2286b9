#include "gpu/copier.h"

#include <array>
#include <cstring>

#include "checks.h"

namespace baton::kv {
namespace {

// Enough for the most slices of a layout, in frames of two sizes, and the most pages of a Data.
constexpr std::uint64_t kTableBytes = 1280 << 10;

}  // namespace

Copier::Copier(const Device& device, Stream::Priority priority)
    : stream_(priority),
      verdict_(sizeof(std::uint32_t)),
      host_tables_(kTableBytes),
      tables_(device, kTableBytes) {
  take_verdict();
}

void Copier::load(const Launches& launches) {
  const std::span<const std::byte> tables = launches.tables();
  require_within("the size of the frames' tables", tables.size(), 0, kTableBytes);
  std::memcpy(host_tables_.data(), tables.data(), tables.size());
  check(cuda().cuMemcpyHtoDAsync(tables_.address(), host_tables_.data(), tables.size(),
                                 stream_.get()),
        "upload the frames' tables");
}

void Copier::start(CUfunction kernel, const Launches& launches, std::size_t frame,
                   std::uint64_t slot, kernels::Word16 stamp) {
  kernels::FrameJob job = launches.job(frame, tables_.address());
  job.stamp = stamp;
  job.frame = slot;
  job.verdict = address_of(verdict_.data());
  std::array<void*, 1> arguments{&job};
  check(cuda().cuLaunchKernel(kernel, launches.blocks(frame), 1, 1, kernels::kBlockThreads, 1, 1, 0,
                              stream_.get(), arguments.data(), nullptr),
        "launch a kernel");
}

bool Copier::take_verdict() {
  std::uint32_t verdict = 0;
  std::memcpy(&verdict, verdict_.data(), sizeof verdict);
  std::memset(verdict_.data(), 0, sizeof verdict);
  return verdict == 1;
}

}  // namespace baton::kv
