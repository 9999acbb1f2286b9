#include "baton/request/body_reader.h"

#include "baton/base/arena.h"
#include "baton/base/budget.h"

namespace baton::request {
namespace {

constexpr std::size_t kSmallBytes = net::SizedPools::kSmallBytes;
constexpr std::int64_t kSmallSteps = 100'000;
// Reading such a body takes less time than going to another thread and back.
constexpr std::size_t kTinyBytes = 2048;
constexpr std::int64_t kTinySteps = 4000;

net::Task<Result<>> unpack_in_pool(net::SizedPools& pools, net::HttpExchange& http,
                                   TenantShare tenant) {
  std::atomic<bool> has_left = false;
  const net::HttpExchange::DisconnectGuard guard(http, [&] { has_left = true; });
  // However small it is, it may unpack to the limit.
  net::FairPool& pool = pools.pool_for(std::max(http.request().body.size(), kSmallBytes + 1));
  co_return co_await pool.run(tenant, [&]() -> Result<> {
    if (has_left) return std::unexpected(client_has_left());
    return http.unpack_body();
  });
}

net::Task<Result<>> unpack_and_read(const BodyReader& reader, net::HttpExchange& http,
                                    TenantShare tenant, BodyReader::Work work) {
  if (Result<> unpacked = co_await unpack_in_pool(reader.pools, http, tenant); !unpacked)
    co_return unpacked;
  co_return co_await reader.read_unpacked(http, tenant, 0, std::move(work));
}

}  // namespace

JsonFields parse_body(const std::string& body) {
  // A parser's memory is several times its input's. Keeping it saves page faults on every request,
  // but not at the size of the largest body ever seen.
  constexpr std::size_t kMaxKeptBodyBytes = 4 << 20;
  thread_local JsonParser parser;
  thread_local std::size_t last_body_bytes = 0;
  if (std::exchange(last_body_bytes, body.size()) > kMaxKeptBodyBytes) parser = JsonParser();
  return JsonFields(value_or_throw(parser.parse_padded(body)));
}

net::Task<Result<>> BodyReader::read(net::HttpExchange& http, TenantShare tenant, Work work) const {
  if (!http.request().header("content-encoding"))
    return read_unpacked(http, tenant, 0, std::move(work));
  return unpack_and_read(*this, http, tenant, std::move(work));
}

net::Task<Result<>> BodyReader::read_unpacked(net::HttpExchange& http, TenantShare tenant,
                                              std::size_t more_bytes, Work work) const {
  const TimePoint deadline = Clock::now() + patience;
  std::string& body = http.request().body;
  const std::size_t bytes = body.size() + more_bytes;
  std::atomic<bool> has_left = false;
  const net::HttpExchange::DisconnectGuard guard(http, [&] { has_left = true; });
  // Nothing if it needs more than `most_steps`.
  const auto attempt = [&](std::int64_t most_steps) -> std::optional<Result<>> {
    std::optional<Result<>> result;
    try {
      const Budget budget(bytes, &has_left, most_steps);
      result = catching([&] {
        const Arena arena;
        if (has_left) throw Failure(client_has_left());
        if (Clock::now() > deadline)
          throw Failure({ErrorKind::unavailable,
                         "the server is overloaded: the request waited too long to be read"});
        work(body);
      });
    } catch (const OverBudget& over) {
      if (most_steps != Budget::kUnlimited && over.cause() == OverBudget::Cause::steps)
        return result;
      result = std::unexpected(over.error());
    }
    std::string().swap(body);
    return result;
  };

  // A small body can ask for much work. It then starts over among the larger ones.
  if (bytes <= kTinyBytes && !work_may_block && net::EventLoop::has_time_here()) {
    if (auto quick = attempt(kTinySteps)) co_return std::move(*quick);
  }
  if (bytes <= kSmallBytes) {
    auto quick = co_await pools.pool_for(bytes).run(tenant, [&] { return attempt(kSmallSteps); });
    if (quick) co_return std::move(*quick);
  }
  net::FairPool& pool = pools.pool_for(std::max(bytes, kSmallBytes + 1));
  co_return *co_await pool.run(tenant, [&] {
    const std::optional<Helpers> helpers = pools.helpers_for(tenant);
    return attempt(Budget::kUnlimited);
  });
}

}  // namespace baton::request
