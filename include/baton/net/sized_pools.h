#pragma once

#include <array>
#include <optional>

#include "baton/base/helpers.h"
#include "baton/net/fair_pool.h"

namespace baton::net {

// The threads for work that grows with a prompt or a reply. Each size of job has its own, so that a
// small request never waits behind big ones. The larger sizes yield the processor to the event
// loops.
class SizedPools {
 public:
  static constexpr std::array<std::string_view, 3> kSizeNames{"small", "large", "huge"};
  static constexpr std::size_t kSmallBytes = 32 << 10;

  // A huge body takes many times its size in memory, so few are prepared at once.
  explicit SizedPools(std::size_t threads)
      : pools_{FairPool("prepare", {threads, threads}), FairPool("prepare", {threads, threads, 10}),
               FairPool("prepare", {(threads + 7) / 8, 1, 10})},
        has_several_threads_(threads > 1) {}

  FairPool& pool_for(std::size_t bytes) {
    if (bytes <= kSmallBytes) return pools_[0];
    return pools_[bytes <= 2 << 20 ? 1 : 2];
  }

  // For a job of these pools. It has none where there is only one thread.
  std::optional<Helpers> helpers_for(const TenantShare& tenant) {
    if (!has_several_threads_) return std::nullopt;
    FairPool& pool = pools_[1];
    return std::make_optional<Helpers>(
        [&pool, tenant](Job job) { return pool.post_if_idle(tenant, std::move(job)); },
        [&pool] { return pool.queued() > 0; });
  }

  // In the order of kSizeNames.
  std::array<std::size_t, 3> queued() const {
    return {pools_[0].queued(), pools_[1].queued(), pools_[2].queued()};
  }

 private:
  std::array<FairPool, 3> pools_;
  bool has_several_threads_;
};

}  // namespace baton::net
