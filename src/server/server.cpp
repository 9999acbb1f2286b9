#include "baton/server/server.h"

#include "baton/api/protocol.h"
#include "baton/base/cores.h"
#include "baton/base/log.h"
#include "baton/base/low_memory.h"

#include "routes.h"

namespace baton::server {
namespace {

using namespace std::chrono_literals;

std::string write_error_for(const Error& error, std::string_view path) {
  return api::write_error(
      path.starts_with("/v1/messages") ? api::Protocol::messages : api::Protocol::chat, error);
}

net::HttpLimits client_limits(net::HttpLimits limits) {
  if (limits.max_connections == SIZE_MAX) limits.max_connections = default_connections();
  return limits;
}

net::HttpLimits admin_limits(net::HttpLimits limits) {
  limits.max_connections = 64;
  limits.max_bytes_in_flight = 4 * limits.max_body_bytes;
  return limits;
}

struct IoThread {
  net::Task<> measure_lag(Commons& commons) {
    net::Wakeup timer;
    while (!commons.has_given_up) {
      const TimePoint due = Clock::now() + 50ms;
      co_await timer.wait_until(due);
      last_tick = Clock::now();
      commons.metrics.count_loop_lag(Clock::now() - due);
    }
  }

  std::atomic<TimePoint> last_tick = Clock::now();
  net::EventLoop loop{"io"};
};

// The config's own check cannot know the address of an inherited socket.
void require_admin_key(const Config& config, const net::Address& admin) {
  if (config.admin_keys.empty() && !admin.is_loopback())
    throw_invalid("the admin port is on {}, so it needs admin_key_file", admin.to_string());
}

void refuse_what_needs_a_restart(const Config& now, const Config& next) {
  const auto require = [](bool is_same, std::string_view keys) {
    if (!is_same) throw_invalid("a change to {} takes a restart", keys);
  };
  require(now.listen == next.listen && now.admin_listen == next.admin_listen,
          "listen or admin_listen");
  require(now.io_threads == next.io_threads && now.prepare_threads == next.prepare_threads,
          "threads");
  require(now.http == next.http && now.capacity == next.capacity,
          "limits, timeouts.client_idle or timeouts.client_stall");
}

}  // namespace

struct Server::State {
  explicit State(const Config& config) : commons(config) {}

  // Requests use the context, so they end first. The loops themselves go last, since other threads
  // post to them.
  ~State() {
    commons.has_given_up = true;
    if (client_port) {
      client_port->stop_accepting();
      client_port->interrupt_requests();
      const TimePoint deadline = Clock::now() + 1s;
      while (commons.metrics.in_flight() > 0 && Clock::now() < deadline)
        std::this_thread::sleep_for(1ms);
    }
    admin_port.reset();
    client_port.reset();
    for (IoThread& thread : io_threads) thread.loop.stop();
    // A leg that has not ended by now keeps its fleet for good.
    for (const auto& fleet : fleets) {
      if (const auto alive = fleet.lock()) alive->stop();
    }
  }

  void install(const Config& config) {
    // The last user may be an I/O thread, which must not wait for a fleet's threads to end.
    const std::shared_ptr<Context> context(
        new Context(config, commons, current.get().get()), [this](Context* done) {
          const WaitForMemory wait;
          janitor.post([owned = std::unique_ptr<Context>(done)]() mutable { owned.reset(); });
        });
    std::erase_if(fleets, [](const auto& fleet) { return fleet.expired(); });
    for (const ServedModel& model : context->models)
      fleets.emplace(std::shared_ptr<fleet::Fleet>(model.shared_fleet, &model.fleet));
    context->configure_fleets();
    current.set(context);
  }

  std::deque<IoThread> io_threads;
  Commons commons;
  net::ThreadPool janitor{"janitor", 1};
  std::set<std::weak_ptr<fleet::Fleet>, std::owner_less<>> fleets;
  CurrentContext current;
  std::optional<net::HttpServer> client_port;
  std::optional<net::HttpServer> admin_port;
};

Server::Server(const Config& config, InheritedSockets sockets)
    : state_(std::make_unique<State>(config)) {
  state_->install(config);
  const CurrentContext& current = state_->current;

  // Relaying is cheap next to preparing, so most cores are left to the pool.
  const std::size_t cores = usable_cores();
  std::vector<net::EventLoop*> loops(
      config.io_threads.value_or(std::clamp<std::size_t>(cores / 4, cores > 1 ? 2 : 1, 16)));
  for (net::EventLoop*& loop : loops) {
    IoThread& thread = state_->io_threads.emplace_back();
    loop = &thread.loop;
    loop->spawn(thread.measure_lag(state_->commons));
  }

  const net::HttpServer& client_port = state_->client_port.emplace(
      config.listen, loops,
      net::HttpService{
          client_routes(current), write_error_for, client_limits(config.http), config.tls,
          [&current](const auto& head) { return current.get()->access.screen_client(head); }},
      sockets.client);
  const net::HttpServer& admin_port = state_->admin_port.emplace(
      config.admin_listen, loops,
      net::HttpService{
          admin_routes(current, client_port), write_error_for, admin_limits(config.http),
          config.admin_tls,
          [&current](const auto& head) { return current.get()->access.screen_admin(head); }},
      sockets.admin);
  require_admin_key(config, admin_port.address());
  if (config.tenants.empty() && !client_port.address().is_loopback())
    log::warning("no tenants are set, so whoever can reach {} is served with no key",
                 client_port.url());
}

Server::~Server() = default;

Result<> Server::reload(const Result<Config>& config) {
  Result<> outcome;
  try {
    if (!config) throw Failure(config.error());
    refuse_what_needs_a_restart(state_->current.get()->config, *config);
    require_admin_key(*config, state_->admin_port->address());
    state_->install(*config);
    state_->client_port->set_tls(config->tls);
    state_->admin_port->set_tls(config->admin_tls);
  } catch (const std::exception& exception) {
    outcome = std::unexpected(error_of(exception));
  }
  state_->commons.metrics.count_reload(outcome.has_value());
  return outcome;
}

void Server::drain(const std::function<bool(Duration)>& pause) {
  net::HttpServer& port = *state_->client_port;
  const Timeouts limits = timeouts();
  const TimePoint deadline = Clock::now() + limits.drain;
  state_->commons.is_draining = true;
  port.end_keep_alive();
  if (!pause(std::min(limits.grace, limits.drain))) return;
  port.stop_accepting();
  while (port.connections() > 0 && Clock::now() < deadline && pause(10ms))
    port.close_idle_connections();
}

std::string Server::url() const {
  return state_->client_port->url();
}

std::string Server::admin_url() const {
  return state_->admin_port->url();
}

Timeouts Server::timeouts() const {
  return state_->current.get()->config.timeouts;
}

bool Server::ready() const {
  return state_->current.get()->ready();
}

std::string Server::status() const {
  std::size_t up = 0;
  std::size_t all = 0;
  const std::shared_ptr<const Context> context = state_->current.get();
  for (const ServedModel& model : context->models) {
    const auto roster = model.fleet.roster();
    up += std::ranges::count_if(roster->specs, &routing::WorkerSpec::up);
    all += std::ranges::count(roster->workers, fleet::Standing::member, &fleet::Worker::standing);
  }
  const char* serving = context->ready() ? "Serving" : "Waiting for workers";
  return fmt::format("{}: {} of {} workers up, {} requests in flight",
                     state_->commons.is_draining ? "Draining" : serving, up, all,
                     state_->commons.metrics.in_flight());
}

Duration Server::longest_stall() const {
  TimePoint oldest = Clock::now();
  for (const IoThread& thread : state_->io_threads)
    oldest = std::min(oldest, thread.last_tick.load());
  return Clock::now() - oldest;
}

}  // namespace baton::server
