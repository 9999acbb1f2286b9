#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "baton/base/budget.h"
#include "baton/net/fair_pool.h"
#include "baton/net/http_exchange.h"

namespace baton::server {

// The threads for work that grows with a prompt or a reply. Each size of job has its own, so that a
// small request never waits behind big ones. The larger sizes yield the processor to the event
// loops.
class PreparationPool {
 public:
  static constexpr std::array<std::string_view, 3> kSizeNames{"small", "large", "huge"};

  // A huge body takes many times its size in memory, so few are prepared at once.
  explicit PreparationPool(std::size_t threads)
      : pools_{net::FairPool("prepare", {threads, threads}),
               net::FairPool("prepare", {threads, threads, 10}),
               net::FairPool("prepare", {(threads + 7) / 8, 1, 10})} {}

  net::FairPool& pool_for(std::size_t bytes) {
    if (bytes <= kSmallBytes) return pools_[0];
    return pools_[bytes <= 2 << 20 ? 1 : 2];
  }

  // Gives the request's body to `work` under the request's Budget, and frees it in the pool. `work`
  // may throw a Failure, and may be run twice. It is skipped if the client has left or the deadline
  // has passed by its turn.
  template <class Work, class Value = std::invoke_result_t<Work, std::string_view>>
  net::Task<Result<Value>> run(net::HttpExchange& http, TenantShare tenant, TimePoint deadline,
                               Work work) {
    std::string& body = http.request().body;
    std::atomic<bool> has_left = false;
    const net::HttpExchange::DisconnectGuard guard(http, [&] { has_left = true; });
    // Nothing if it needs more than `most_steps`.
    const auto attempt = [&](std::int64_t most_steps) -> std::optional<Result<Value>> {
      std::optional<Result<Value>> result;
      try {
        const Budget budget(body.size(), &has_left, most_steps);
        result = catching([&] {
          require_wanted(has_left, deadline);
          return work(body);
        });
      } catch (const OverBudget& over) {
        if (most_steps == kSmallSteps && over.cause() == OverBudget::Cause::steps) return result;
        result = std::unexpected(over.error());
      }
      std::string().swap(body);
      return result;
    };

    // A small body can ask for much work. It then starts over among the large ones.
    if (body.size() <= kSmallBytes) {
      auto quick = co_await pools_[0].run(tenant, [&] { return attempt(kSmallSteps); });
      if (quick) co_return std::move(*quick);
    }
    net::FairPool& pool = pool_for(std::max(body.size(), kSmallBytes + 1));
    co_return *co_await pool.run(tenant, [&] { return attempt(Budget::kUnlimited); });
  }

  // In the order of kSizeNames.
  std::array<std::size_t, 3> queued() const {
    return {pools_[0].queued(), pools_[1].queued(), pools_[2].queued()};
  }

 private:
  static constexpr std::size_t kSmallBytes = 32 << 10;
  static constexpr std::int64_t kSmallSteps = 100'000;

  static void require_wanted(bool has_left, TimePoint deadline) {
    if (has_left) throw Failure(client_has_left());
    if (Clock::now() <= deadline) return;
    throw Failure({ErrorKind::unavailable,
                   "the server is overloaded: the request waited too long to be read"});
  }

  std::array<net::FairPool, 3> pools_;
};

}  // namespace baton::server
