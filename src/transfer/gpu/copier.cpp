#include "gpu/copier.h"

#include <cstring>

#include "checks.h"
#include "staging/staging.h"

namespace baton::kv {
namespace {

constexpr std::uint64_t kSecondTables = kTableBytes / 2;

}  // namespace

Copier::Copier(const Device& device, Stream::Priority priority)
    : device_(device),
      stream_(priority),
      verdict_(device, sizeof(std::uint32_t)),
      host_tables_(device, kTableBytes),
      tables_(device, kTableBytes) {
  take_verdict();
}

void Copier::load(const Launches& launches) {
  upload(launches, 0);
}

void Copier::load(const Launches& from, const Launches& to) {
  upload(from, 0);
  upload(to, kSecondTables);
}

void Copier::upload(const Launches& launches, std::uint64_t offset) {
  const std::span<const std::byte> tables = launches.tables();
  require_within("the size of the frames' tables", tables.size(), 0, kSecondTables);
  std::byte* pinned = host_tables_.data() + offset;
  std::memcpy(pinned, tables.data(), tables.size());
  check(cuda().cuMemcpyHtoDAsync(tables_.address() + offset, pinned, tables.size(), stream_.get()),
        "upload the frames' tables");
}

void Copier::start(CUfunction kernel, const Launches& launches, std::size_t frame,
                   std::uint64_t slot, kernels::Word16 stamp) {
  kernels::FrameJob job = launches.job(frame, tables_.address());
  job.stamp = stamp;
  job.frame = slot;
  job.verdict = address_of(verdict_.data());
  launch(kernel, launches.blocks(frame), &job);
}

void Copier::start_copy(const Launches& from, const Launches& to, std::size_t frame) {
  kernels::CopyJob job{from.job(frame, tables_.address()),
                       to.job(frame, tables_.address() + kSecondTables)};
  launch(device_.copy, to.blocks(frame), &job);
}

void Copier::launch(CUfunction kernel, std::uint32_t blocks, void* job) const {
  check(cuda().cuLaunchKernel(kernel, blocks, 1, 1, kernels::kBlockThreads, 1, 1, 0, stream_.get(),
                              &job, nullptr),
        "launch a kernel");
}

bool Copier::take_verdict() {
  std::uint32_t verdict = 0;
  std::memcpy(&verdict, verdict_.data(), sizeof verdict);
  std::memset(verdict_.data(), 0, sizeof verdict);
  return verdict == 1;
}

}  // namespace baton::kv
