#pragma once

#include <array>
#include <atomic>

#include "baton/net/http_exchange.h"
#include "baton/net/thread_pool.h"

namespace baton::server {

// The threads for work that grows with a prompt. Each size of body has its own, so that a small
// request never waits behind big ones. The larger sizes yield the processor to the event loops.
class PreparationPool {
 public:
  static constexpr std::array<std::string_view, 3> kSizeNames{"small", "large", "huge"};

  // A huge body takes many times its size in memory, so few are prepared at once.
  explicit PreparationPool(std::size_t threads)
      : pools_{net::ThreadPool("prepare", threads), net::ThreadPool("prepare", threads, 10),
               net::ThreadPool("prepare", (threads + 7) / 8, 10)} {}

  net::ThreadPool& pool_for(std::size_t bytes) {
    if (bytes <= 32 << 10) return pools_[0];
    return pools_[bytes <= 2 << 20 ? 1 : 2];
  }

  // Gives the request's body to `work`, which may throw a Failure, and frees it in the pool. That
  // is skipped if the client has left or the deadline has passed by its turn.
  template <class Work>
  net::Task<Result<std::invoke_result_t<Work, std::string_view>>> run(net::HttpExchange& http,
                                                                      TimePoint deadline,
                                                                      Work work) {
    std::atomic<bool> has_left = false;
    const net::HttpExchange::DisconnectGuard guard(http, [&] { has_left = true; });
    co_return co_await pool_for(http.request().body.size()).run([&] {
      return catching([&] {
        const std::string body = std::exchange(http.request().body, {});
        if (has_left) throw Failure(client_has_left());
        if (Clock::now() > deadline)
          throw Failure({ErrorKind::unavailable,
                         "the server is overloaded: the request waited too long to be read"});
        return work(body);
      });
    });
  }

  // In the order of kSizeNames.
  std::array<std::size_t, 3> queued() const {
    return {pools_[0].queued(), pools_[1].queued(), pools_[2].queued()};
  }

 private:
  std::array<net::ThreadPool, 3> pools_;
};

}  // namespace baton::server
