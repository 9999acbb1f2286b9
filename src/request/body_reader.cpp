#include "baton/request/body_reader.h"

#include "baton/base/budget.h"

namespace baton::request {
namespace {

constexpr std::size_t kSmallBytes = net::SizedPools::kSmallBytes;
constexpr std::int64_t kSmallSteps = 100'000;

}  // namespace

JsonFields parse_body(std::string_view body) {
  // A parser's memory is several times its input's. Keeping it saves page faults on every request,
  // but not at the size of the largest body ever seen.
  constexpr std::size_t kMaxKeptBodyBytes = 4 << 20;
  thread_local JsonParser parser;
  thread_local std::size_t last_body_bytes = 0;
  if (std::exchange(last_body_bytes, body.size()) > kMaxKeptBodyBytes) parser = JsonParser();
  return JsonFields(value_or_throw(parser.parse(body)));
}

net::Task<Result<>> BodyReader::read(net::HttpExchange& http, TenantShare tenant,
                                     std::function<void(std::string_view)> work) const {
  const TimePoint deadline = Clock::now() + patience;
  std::string& body = http.request().body;
  std::atomic<bool> has_left = false;
  const net::HttpExchange::DisconnectGuard guard(http, [&] { has_left = true; });
  if (http.request().header("content-encoding")) {
    // However small it is, it may unpack to the limit.
    net::FairPool& pool = pools.pool_for(std::max(body.size(), kSmallBytes + 1));
    const Result<> unpacked = co_await pool.run(tenant, [&]() -> Result<> {
      if (has_left) return std::unexpected(client_has_left());
      return http.unpack_body();
    });
    if (!unpacked) co_return unpacked;
  }
  // Nothing if it needs more than `most_steps`.
  const auto attempt = [&](std::int64_t most_steps) -> std::optional<Result<>> {
    std::optional<Result<>> result;
    try {
      const Budget budget(body.size(), &has_left, most_steps);
      result = catching([&] {
        if (has_left) throw Failure(client_has_left());
        if (Clock::now() > deadline)
          throw Failure({ErrorKind::unavailable,
                         "the server is overloaded: the request waited too long to be read"});
        work(body);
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
    auto quick =
        co_await pools.pool_for(body.size()).run(tenant, [&] { return attempt(kSmallSteps); });
    if (quick) co_return std::move(*quick);
  }
  net::FairPool& pool = pools.pool_for(std::max(body.size(), kSmallBytes + 1));
  co_return *co_await pool.run(tenant, [&] { return attempt(Budget::kUnlimited); });
}

}  // namespace baton::request
