#include "baton/server/server.h"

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
    client_port.reset();
    admin_port.reset();
    for (net::EventLoop& loop : loops) loop.stop();
  }

  std::deque<net::EventLoop> loops;
  Context context;
  std::optional<net::HttpServer> client_port;
  std::optional<net::HttpServer> admin_port;
};

Server::Server(const Config& config) : state_(std::make_unique<State>(config)) {
  Context& context = state_->context;
  for (const ModelEntry& entry : config.models) {
    const auto loaded = catching([&] {
      context.models.emplace_back(entry,
                                  value_or_throw(hub::locate(entry.source, hub::Files::text)));
    });
    if (!loaded) throw_invalid("model '{}': {}", entry.name, loaded.error().message);
    log_formats(context.models.back());
  }

  // Relaying is cheap next to preparing, so most cores are left to the pool.
  std::vector<net::EventLoop*> loops(
      config.io_threads.value_or(std::clamp<std::size_t>(cores() / 4, 2, 16)));
  for (net::EventLoop*& loop : loops) loop = &state_->loops.emplace_back("io");

  state_->client_port.emplace(config.listen, loops,
                              net::HttpService{client_routes(context), write_error, config.http});
  state_->admin_port.emplace(config.admin_listen, loops,
                             net::HttpService{admin_routes(context), write_error, config.http});
}

Server::~Server() = default;

const net::Address& Server::address() const {
  return state_->client_port->address();
}

const net::Address& Server::admin_address() const {
  return state_->admin_port->address();
}

bool Server::ready() const {
  return state_->context.ready();
}

}  // namespace baton::server
