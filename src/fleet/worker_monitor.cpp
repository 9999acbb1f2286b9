#include "worker_monitor.h"

#include "baton/base/log.h"
#include "baton/engines/sglang.h"

namespace baton::fleet {
namespace {

using namespace std::chrono_literals;
namespace sglang = engines::sglang;

constexpr auto kRetryInterval = 250ms;
constexpr auto kProbeInterval = 1s;
constexpr auto kConnectTimeout = 5s;
// SGLang answers a probe by generating a token, which can take 20 s behind a long prefill.
constexpr auto kProbeTimeout = 30s;
constexpr int kMissesToLeave = 3;

// Where rank `rank` listens, from what is known of rank 0.
std::optional<net::Address> rank_address(const std::optional<net::Address>& configured,
                                         const std::string& host,
                                         std::optional<std::uint16_t> advertised_port,
                                         std::size_t rank) {
  if (!configured && !advertised_port) return std::nullopt;
  net::Address address = configured ? *configured : net::Address{host, *advertised_port};
  address.port += rank;
  return address;
}

}  // namespace

net::Task<> WorkerMonitor::run() {
  while (true) {
    std::string reason = co_await serve_while_healthy();
    stop_feeds();
    if (stopped_) co_return;
    if (reason != logged_reason_) {
      log::warning("{} worker {} is down: {}", to_string(config_.role), config_.url(), reason);
      logged_reason_ = reason;
    }
    routing_.set_down(id_, std::move(reason));
    co_await wakeup_.wait_for(kRetryInterval);
  }
}

void WorkerMonitor::suspect() {
  suspected_ = true;
  wakeup_.notify();
}

void WorkerMonitor::stop() {
  stopped_ = true;
  if (call_) call_->cancel();
  wakeup_.notify();
}

net::Task<Result<std::string>> WorkerMonitor::get(std::string_view path) {
  if (stopped_) co_return fail(ErrorKind::cancelled, "stopping");
  call_.emplace(config_.address, kConnectTimeout);
  auto response = co_await call_->fetch("GET", path, "", kProbeTimeout);
  call_.reset();
  if (!response) co_return std::unexpected(response.error());
  if (response->status != 200) {
    co_return fail(ErrorKind::upstream, "{} answered with status {}", path, response->status);
  }
  co_return std::move(response->body);
}

net::Task<Result<engines::WorkerFacts>> WorkerMonitor::read_facts() {
  suspected_ = false;
  const auto body = co_await get(sglang::kFactsPath);
  if (!body) co_return std::unexpected(body.error());
  co_return sglang::read_facts(*body);
}

net::Task<std::string> WorkerMonitor::serve_while_healthy() {
  if (const auto health = co_await get(sglang::kHealthPath); !health)
    co_return health.error().message;
  const auto facts = co_await read_facts();
  if (!facts) co_return facts.error().message;
  if (facts->role != config_.role) {
    co_return fmt::format("it runs in the role {}, but the config says {}", to_string(facts->role),
                          to_string(config_.role));
  }

  const auto followed = catching([&] { return start_feeds(*facts); });
  if (!followed) co_return followed.error().message;
  routing_.set_up(std::make_shared<Worker>(id_, config_, *facts), *followed);
  logged_reason_.clear();
  log::info("{} worker {} is up: version {}, {} rank(s), {}, prompts up to {} tokens",
            to_string(config_.role), config_.url(), facts->version, facts->ranks, facts->layout,
            facts->max_prompt_tokens);
  if (!*followed && config_.role != Role::decode) {
    log::warning("{} has no prefix cache or publishes no KV events, so it is routed by load alone",
                 config_.url());
  }
  co_return co_await watch(*facts);
}

net::Task<std::string> WorkerMonitor::watch(const engines::WorkerFacts& facts) {
  int misses = 0;
  while (true) {
    co_await wakeup_.wait_for(kProbeInterval);
    if (suspected_) {
      const auto current = co_await read_facts();
      if (current && *current != facts) co_return "it restarted with other settings";
    }
    const auto health = co_await get(sglang::kHealthPath);
    misses = health ? 0 : misses + 1;
    // A refused connection is a dead worker. A slow or failed probe may be only a busy one.
    const bool dead = !health && health.error().kind == ErrorKind::unreachable;
    if (dead || misses >= kMissesToLeave || (stopped_ && !health)) co_return health.error().message;
  }
}

bool WorkerMonitor::start_feeds(const engines::WorkerFacts& facts) {
  if (!facts.has_prefix_cache) return false;
  const std::string& host = config_.address.host;
  for (std::size_t rank = 0; rank < facts.ranks; ++rank) {
    const auto events = rank_address(config_.kv_events, host, facts.events_port, rank);
    if (!events) return false;
    feeds_.push_back(std::make_shared<EventFeed>(EventFeed::Options{
        .name = fmt::format("{} rank {}", config_.url(), rank),
        .events = *events,
        .replay = rank_address(config_.kv_replay, host, facts.replay_port, rank),
        .block_size = facts.block_size,
        .deliver = [this, rank](auto batch) { routing_.apply(id_, rank, std::move(batch)); },
        .on_disconnect = [this] { suspect(); }}));
    net::EventLoop::current().spawn(EventFeed::run(feeds_.back()));
  }
  return true;
}

void WorkerMonitor::stop_feeds() {
  for (const auto& feed : feeds_) feed->stop();
  feeds_.clear();
}

}  // namespace baton::fleet
