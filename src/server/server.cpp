#include "baton/server/server.h"

#include <sys/resource.h>

#include "baton/admin/routes.h"
#include "baton/base/cores.h"
#include "baton/base/log.h"
#include "baton/net/local_address.h"

namespace baton::server {
namespace {

using namespace std::chrono_literals;
using config::Config;

std::string write_error_for(const Error& error, std::string_view path) {
  return api::write_error(
      path.starts_with("/v1/messages") ? api::Protocol::messages : api::Protocol::chat, error);
}

// Each may need two more descriptors for its legs, and a tenth are left for the rest.
std::size_t default_connections() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return descriptors.rlim_cur / 10 * 3;
}

// Each choice may need two descriptors for its legs. An operator who allows more connections than
// that vouches for as many choices.
std::size_t count_slots(const Config& config) {
  const std::size_t connections = config.http.max_connections;
  return std::min(config.capacity.concurrency,
                  std::max(default_connections(), connections == SIZE_MAX ? 0 : connections));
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

// Anyone may call it, and nobody has a body to send.
net::HttpLimits metrics_limits(net::HttpLimits limits) {
  limits.max_body_bytes = 1024;
  return admin_limits(limits);
}

struct IoThread {
  net::Task<> measure_lag(telemetry::Metrics& metrics) {
    for (TimePoint due = Clock::now() + 50ms; !co_await stopped.wait_until(due);
         due = Clock::now() + 50ms) {
      last_tick = Clock::now();
      metrics.count_loop_lag(Clock::now() - due);
    }
  }

  std::atomic<TimePoint> last_tick = Clock::now();
  net::EventLoop loop{"io"};
  net::Wakeup stopped;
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
  require(now.metrics_listen == next.metrics_listen, "metrics_listen");
  require(now.io_threads == next.io_threads && now.prepare_threads == next.prepare_threads,
          "threads");
  require(now.http == next.http && now.capacity == next.capacity,
          "limits, timeouts.client_idle or timeouts.client_stall");
}

std::shared_ptr<sizing::Recorder> open_recorder(const Config& config, net::ThreadPool& cleanup) {
  if (!config.record) return nullptr;
  return cleanup.destroy_here(value_or_throw(sizing::Recorder::open(*config.record)).release());
}

// It is opened when it is first used, so that its faults keep nothing else from being served.
std::shared_ptr<store::Store> make_store(const Config& config, net::ThreadPool& cleanup) {
  if (!config.store) return nullptr;
  return cleanup.destroy_here(new store::Store(*config.store));
}

// All that follows from one reading of the config. A request keeps the one that it began with, so a
// reload changes nothing under it.
struct Deployment {
  Deployment(Config settings, dispatch::Resources& resources, net::ThreadPool& cleanup,
             const Deployment* earlier)
      : config(std::move(settings)),
        access(config.tenants, earlier != nullptr ? &earlier->access : nullptr),
        models(config, resources, cleanup, earlier != nullptr ? &earlier->models : nullptr),
        recorder(earlier != nullptr && earlier->config.record == config.record
                     ? earlier->recorder
                     : open_recorder(config, cleanup)),
        store(make_store(config, cleanup)) {
    admin_keys.add(config.admin_keys);
  }

  Config config;
  request::Access access;
  models::Catalog models;
  std::shared_ptr<sizing::Recorder> recorder;
  std::shared_ptr<store::Store> store;
  std::optional<request::ClientApi> client_api;
  request::Keys admin_keys;
  std::vector<net::HttpRoute> client_routes;
  std::vector<net::HttpRoute> admin_routes;
};

net::Task<> serve_under(std::shared_ptr<Deployment> /*kept*/, const net::HttpRoute& route,
                        net::HttpExchange& http) {
  co_await route.handler(http);
}

}  // namespace

struct Server::State {
  explicit State(const Config& config)
      : admitted(FairLimit::of(config.capacity.concurrency + config.capacity.queue)),
        resources(count_slots(config), config.prepare_threads.value_or(usable_cores())) {}

  // Each group of tasks ends before what it uses. The loops go last, since other threads post to
  // them.
  ~State() {
    requests.close();
    if (client_port) {
      client_port->stop_accepting();
      client_port->interrupt_requests();
    }
    requests.join(1s);
    metrics_port.reset();
    admin_port.reset();
    client_port.reset();
    resources.legs.join();
    for (IoThread& thread : io_threads) thread.loop.post([&thread] { thread.stopped.notify(); });
    lag_timers.join();
    for (IoThread& thread : io_threads) thread.loop.stop();
    // A leg that has not ended by now keeps its fleet for good.
    for (const auto& shared : fleets) {
      if (const auto alive = shared.lock()) alive->fleet.stop();
    }
  }

  std::shared_ptr<Deployment> current() const {
    const std::scoped_lock lock(mutex);
    return deployment;
  }

  void install(const Config& config) {
    const std::shared_ptr<Deployment> earlier = current();
    auto next = std::make_shared<Deployment>(config, resources, cleanup, earlier.get());
    const request::ClientApi& api = next->client_api.emplace(
        next->access, admitted, request::BodyReader{resources.pools, config.timeouts.queue},
        next->models, telemetry, next->recorder.get(), next->store.get(), requests,
        config.timeouts.keep_alive, config.http.max_body_bytes);
    next->client_routes = request::client_routes(api);
    next->admin_routes = admin::admin_routes(
        next->models, next->access, api.bodies, telemetry, next->config.directory,
        std::bind_front(&State::status, this, next->recorder.get()));

    std::erase_if(fleets, [](const auto& shared) { return shared.expired(); });
    for (const models::ServedModel& model : next->models.all())
      fleets.emplace(model.backend.shared);
    telemetry.configure(config);
    shared_limits.configure(config.shared_limits, next->access.accounts());
    next->models.configure_fleets();
    if (next->store) next->store->start_sweeping();
    const std::scoped_lock lock(mutex);
    deployment.swap(next);
  }

  telemetry::ServerStatus status(const sizing::Recorder* recorder) const {
    return {.connections = client_port->connections(),
            .bytes_in_flight = client_port->bytes_in_flight(),
            .shared_limits = shared_limits.status(),
            .in_flight = telemetry.in_flight,
            .spans = telemetry.spans.counts(),
            .recorded = recorder != nullptr ? std::optional(recorder->totals()) : std::nullopt};
  }

  // The same routes, each served by the deployment that is current when its request has arrived.
  std::vector<net::HttpRoute> follow(std::vector<net::HttpRoute> Deployment::* table) const {
    std::vector<net::HttpRoute> routes = (*current()).*table;
    for (std::size_t index = 0; index < routes.size(); ++index) {
      routes[index].handler = [this, table, index](net::HttpExchange& http) {
        const std::shared_ptr<Deployment> now = current();
        return serve_under(now, ((*now).*table)[index], http);
      };
    }
    return routes;
  }

  bool allows_origin(std::string_view origin) const {
    return std::ranges::any_of(current()->config.cors_origins, [&](const std::string& allowed) {
      return allowed == "*" || allowed == origin;
    });
  }

  net::Task<> serve_ready(net::HttpExchange& http) const {
    if (is_draining) return reply::send_error(http, shutting_down());
    if (current()->models.is_ready()) return net::serve_json(R"({"status":"ready"})", http);
    return reply::send_error(http,
                             {ErrorKind::unavailable, "no model has the workers that it needs"});
  }

  std::vector<net::HttpRoute> with_probes(std::vector<net::HttpRoute> routes) const {
    routes.push_back({"GET", "/health", std::bind_front(net::serve_json, R"({"status":"alive"})")});
    routes.push_back({"GET", "/ready", std::bind_front(&State::serve_ready, this)});
    return routes;
  }

  std::deque<IoThread> io_threads;
  net::TaskGroup lag_timers;
  net::TaskGroup requests;
  Allowance admitted;
  limits::Sharing shared_limits;
  telemetry::Telemetry telemetry;
  dispatch::Resources resources;
  net::ThreadPool cleanup{"cleanup", 1};
  std::set<std::weak_ptr<dispatch::SharedFleet>, std::owner_less<>> fleets;
  std::atomic<bool> is_draining = false;
  mutable std::mutex mutex;
  std::shared_ptr<Deployment> deployment;
  std::optional<net::HttpServer> client_port;
  std::optional<net::HttpServer> admin_port;
  std::optional<net::HttpServer> metrics_port;
};

Server::Server(const Config& config, InheritedSockets sockets)
    : state_(std::make_unique<State>(config)) {
  State& state = *state_;
  state.install(config);

  // Relaying is cheap next to preparing, so most cores are left to the pool.
  const std::size_t cores = usable_cores();
  std::vector<net::EventLoop*> loops(
      config.io_threads.value_or(std::clamp<std::size_t>(cores / 4, cores > 1 ? 2 : 1, 16)));
  for (net::EventLoop*& loop : loops) {
    IoThread& thread = state_->io_threads.emplace_back();
    loop = &thread.loop;
    loop->spawn(state.lag_timers.hold(), thread.measure_lag(state.telemetry.metrics));
  }

  const net::HttpServer& client_port = state_->client_port.emplace(
      config.listen, loops,
      net::HttpService{state.with_probes(state.follow(&Deployment::client_routes)), write_error_for,
                       client_limits(config.http), config.tls,
                       [&state](const auto& head) { return state.current()->access.screen(head); },
                       std::bind_front(&State::allows_origin, &state),
                       [&state](auto& http, auto route) {
                         return state.current()->client_api->observe(http, route);
                       }},
      sockets.client);
  const auto count_response = [&state](auto& /*http*/, auto /*route*/) {
    return telemetry::observe_admin_request(state.telemetry.metrics);
  };
  // The port serves as soon as it exists, and an inherited socket may have a client waiting.
  if (sockets.admin) require_admin_key(config, net::local_address(*sockets.admin));
  const net::HttpServer& admin_port = state_->admin_port.emplace(
      config.admin_listen, loops,
      net::HttpService{
          state.follow(&Deployment::admin_routes), write_error_for, admin_limits(config.http),
          config.admin_tls,
          [&state](const auto& head) { return admin::screen(state.current()->admin_keys, head); },
          nullptr, count_response},
      sockets.admin);
  require_admin_key(config, admin_port.address());
  if (config.metrics_listen) {
    std::vector<net::HttpRoute> routes = state.follow(&Deployment::admin_routes);
    std::erase_if(routes, [](const net::HttpRoute& route) { return route.path != "/metrics"; });
    const net::HttpServer& port = state.metrics_port.emplace(
        *config.metrics_listen, loops,
        net::HttpService{state.with_probes(std::move(routes)), write_error_for,
                         metrics_limits(config.http), nullptr,
                         [](const auto&) { return std::optional<TenantShare>(); }, nullptr,
                         count_response});
    log::info("metrics and probes on {}", port.url());
  }
  if (config.tenants.empty() && !client_port.address().is_loopback())
    log::warning("no tenants are set, so whoever can reach {} is served with no key",
                 client_port.url());
}

Server::~Server() = default;

Result<> Server::reload(const Result<Config>& config) {
  Result<> outcome;
  try {
    if (!config) throw Failure(config.error());
    refuse_what_needs_a_restart(state_->current()->config, *config);
    require_admin_key(*config, state_->admin_port->address());
    state_->install(*config);
    state_->client_port->set_tls(config->tls);
    state_->admin_port->set_tls(config->admin_tls);
  } catch (const std::exception& exception) {
    outcome = std::unexpected(error_of(exception));
  }
  state_->telemetry.metrics.count_reload(outcome.has_value());
  return outcome;
}

void Server::drain(const std::function<bool(Duration)>& pause, net::Job end_pause) {
  net::HttpServer& port = *state_->client_port;
  const config::Timeouts limits = timeouts();
  const TimePoint deadline = Clock::now() + limits.drain;
  const auto pause_for = [&](Duration time) {
    return pause(std::min(time, deadline - Clock::now()));
  };
  state_->is_draining = true;
  port.end_keep_alive();
  if (!pause_for(limits.grace)) return;
  port.drain(std::move(end_pause));
  // The second round is for those that had only just become idle.
  port.close_idle_connections();
  if (!pause_for(net::kConnectionGrace)) return;
  port.close_idle_connections();
  pause_for(limits.drain);
}

std::string Server::url() const {
  return state_->client_port->url();
}

std::string Server::admin_url() const {
  return state_->admin_port->url();
}

config::Timeouts Server::timeouts() const {
  return state_->current()->config.timeouts;
}

bool Server::ready() const {
  return state_->current()->models.is_ready();
}

std::string Server::status() const {
  std::size_t up = 0;
  std::size_t all = 0;
  const std::shared_ptr<Deployment> deployment = state_->current();
  for (const models::ServedModel& model : deployment->models.all()) {
    if (!model.owns_fleet) continue;
    const auto roster = model.fleet.roster();
    up += std::ranges::count_if(roster->specs, &routing::WorkerSpec::up);
    all += std::ranges::count(roster->workers, fleet::Standing::member, &fleet::Worker::standing);
  }
  const char* serving = deployment->models.is_ready() ? "Serving" : "Waiting for workers";
  return fmt::format("{}: {} of {} workers up, {} requests in flight",
                     state_->is_draining ? "Draining" : serving, up, all,
                     state_->telemetry.in_flight.load());
}

Duration Server::longest_stall() const {
  TimePoint oldest = Clock::now();
  for (const IoThread& thread : state_->io_threads)
    oldest = std::min(oldest, thread.last_tick.load());
  return Clock::now() - oldest;
}

}  // namespace baton::server
