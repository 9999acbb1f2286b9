#include "baton/server/server.h"

#include <sys/resource.h>

#include "baton/api/protocol.h"
#include "baton/base/log.h"

#include "routes.h"

namespace baton::server {
namespace {

std::size_t cores() {
  return std::max(1U, std::thread::hardware_concurrency());
}

std::string write_error(const Error& error, std::string_view path) {
  return api::write_error(
      path.starts_with("/v1/messages") ? api::Protocol::messages : api::Protocol::chat, error);
}

// Each connection may need two more for its legs, and some descriptors are left for the rest.
net::HttpLimits client_limits(net::HttpLimits limits) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  if (limits.max_connections == SIZE_MAX) limits.max_connections = descriptors.rlim_cur / 10 * 3;
  return limits;
}

net::HttpLimits admin_limits(net::HttpLimits limits) {
  limits.max_connections = 64;
  limits.max_bytes_in_flight = 4 * limits.max_body_bytes;
  return limits;
}

net::Task<> measure_lag(Metrics& metrics, const std::atomic<bool>& is_stopping) {
  net::Wakeup timer;
  while (!is_stopping) {
    const TimePoint due = Clock::now() + std::chrono::milliseconds(50);
    co_await timer.wait_until(due);
    metrics.count_loop_lag(Clock::now() - due);
  }
}

void log_formats(const ServedModel& model) {
  const chat::Model& text = model.text;
  if (!text.takes_chats() || model.settings.mode == engines::Mode::passthrough) return;
  log::info("model {}: reasoning_format {}, tool_format {}", model.settings.name,
            text.reasoning_format().value_or("none"), text.tool_format().value_or("none"));
  if (text.tool_format() || model.settings.prompts.tool_format) return;
  log::warning(
      "model {}: its chat template shows no known format of tool calls, so requests with tools go "
      "by passthrough; tool_format can name one",
      model.settings.name);
}

}  // namespace

struct Server::State {
  explicit State(const Config& config)
      : context(config, config.prepare_threads.value_or(cores())) {}

  // Requests use the context, so they end first. The loops themselves go last, since the context's
  // threads post to them.
  ~State() {
    is_stopping = true;
    admin_port.reset();
    client_port.reset();
    for (net::EventLoop& loop : loops) loop.stop();
  }

  std::atomic<bool> is_stopping = false;
  std::deque<net::EventLoop> loops;
  Context context;
  std::optional<net::HttpServer> client_port;
  std::optional<net::HttpServer> admin_port;
};

Server::Server(const Config& config) : state_(std::make_unique<State>(config)) {
  Context& context = state_->context;
  for (const ModelEntry& entry : config.models) {
    const auto loaded = catching([&] {
      context.models.emplace_back(
          entry, value_or_throw(hub::locate(entry.source, hub::Files::text)), config);
    });
    if (!loaded) throw_invalid("model '{}': {}", entry.name, loaded.error().message);
    log_formats(context.models.back());
  }

  // Relaying is cheap next to preparing, so most cores are left to the pool.
  std::vector<net::EventLoop*> loops(
      config.io_threads.value_or(std::clamp<std::size_t>(cores() / 4, 2, 16)));
  for (net::EventLoop*& loop : loops) loop = &state_->loops.emplace_back("io");

  for (net::EventLoop* loop : loops) loop->spawn(measure_lag(context.metrics, state_->is_stopping));

  const net::HttpServer& client_port = state_->client_port.emplace(
      config.listen, loops,
      net::HttpService{client_routes(context), write_error, client_limits(config.http), config.tls,
                       std::bind_front(&Access::screen_client, &context.access)});
  state_->admin_port.emplace(
      config.admin_listen, loops,
      net::HttpService{admin_routes(context, client_port), write_error, admin_limits(config.http),
                       config.admin_tls, std::bind_front(&Access::screen_admin, &context.access)});
  if (config.tenants.empty() && !config.listen.is_loopback())
    log::warning("no tenants are set, so whoever can reach {} is served with no key",
                 client_port.url());
}

Server::~Server() = default;

std::string Server::url() const {
  return state_->client_port->url();
}

std::string Server::admin_url() const {
  return state_->admin_port->url();
}

bool Server::ready() const {
  return state_->context.ready();
}

}  // namespace baton::server
