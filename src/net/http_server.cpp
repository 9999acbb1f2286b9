#include "baton/net/http_server.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include <strings.h>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/scope_exit.h"
#include "baton/base/text.h"
#include "baton/net/gate.h"

#include "cors.h"
#include "lane.h"
#include "listener.h"
#include "stream.h"

namespace baton::net {
namespace {

// How long a request waits for one of the others to end, when they take nearly all connections.
constexpr auto kCrowdedPatience = std::chrono::seconds(2);

// Some connections are left for reading newcomers' heads, so that a probe or another tenant gets
// in, and some of the rest are for tenants within their share.
FairLimit requests_among(std::size_t connections) {
  const std::size_t reserve = connections < 8 ? 0 : std::max<std::size_t>(connections / 80, 1);
  return {connections - reserve, reserve};
}

bool has_path(const HttpRoute& route, std::string_view path) {
  const bool is_folder = route.path.size() > 1 && route.path.ends_with('/');
  return is_folder ? path.starts_with(route.path) : route.path == path;
}

void start_observing(const HttpService& service, HttpExchange& exchange) {
  if (!service.observe) return;
  const auto route = std::ranges::find_if(service.routes, [&](const HttpRoute& each) {
    return has_path(each, exchange.request().path);
  });
  const std::string_view path = route != service.routes.end() ? route->path : std::string_view();
  exchange.set_observer(service.observe(exchange, path));
}

Task<> dispatch(const HttpService& service, HttpExchange& exchange) {
  const HttpMessage& request = exchange.request();
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  // Codex tries a WebSocket first, and falls back at once only on this status.
  if (strcasecmp(std::string(request.header("upgrade").value_or("")).c_str(), "websocket") == 0) {
    const Error error{ErrorKind::invalid, "this server has no WebSockets; use plain HTTP"};
    co_await exchange.respond(426, kJsonType, service.error_body(error, request.path));
    co_return;
  }
  std::string methods;
  for (const HttpRoute& route : service.routes) {
    if (!has_path(route, request.path)) continue;
    if (route.method == method) co_return co_await route.handler(exchange);
    (methods += methods.empty() ? "" : ", ") += route.method;
  }

  Error error{ErrorKind::not_found, fmt::format("there is no route {}", excerpt(request.path))};
  if (!methods.empty()) {
    error = {ErrorKind::invalid, fmt::format("{} takes {}", request.path, methods)};
    exchange.add_header("Allow", methods);
  }
  co_await exchange.respond(methods.empty() ? 404 : 405, kJsonType,
                            service.error_body(error, request.path));
}

// Closing with unread input resets the connection, and the client would never see our refusal.
Task<> discard_input(Stream& stream) {
  stream.stop_sending();
  const TimePoint deadline = Clock::now() + std::chrono::seconds(5);
  do {
    stream.consume(stream.input().size());
  } while (co_await stream.read_more(deadline));
}

}  // namespace

Task<> serve_json(std::string body, HttpExchange& exchange) {
  co_await exchange.respond(200, kJsonType, std::move(body));
}

struct HttpServer::Shared {
  Shared(const Address& address, const std::vector<EventLoop*>& loops, HttpService routes,
         std::optional<int> inherited)
      : service(std::move(routes)),
        listener(address, inherited),
        lanes(loops.begin(), loops.end()) {}

  TlsContext tls() const {
    const std::scoped_lock lock(tls_mutex);
    return service.tls;
  }

  void for_each_stream(void (Stream::*action)()) {
    for (Lane& lane : lanes) {
      lane.loop.call([&] {
        for (const auto& [stream, activity] : lane.streams) std::invoke(action, *stream);
      });
    }
  }

  static Task<> accept(std::shared_ptr<Shared> self, TaskGroup::Hold owner) {
    Listener::OnAccept hand_over = [&](Descriptor socket) {
      Lane& lane =
          *std::ranges::min_element(self->lanes, {}, [](const Lane& l) { return l.load.load(); });
      ++lane.load;
      const WaitForMemory wait;
      lane.loop.spawn(owner, serve(self, lane, std::move(socket)));
    };
    Listener::HasRoom has_room = [&self] {
      if (self->connections() < self->service.limits.max_connections) return true;
      const WaitForMemory wait;
      for (Lane& lane : self->lanes) lane.loop.post([self, &lane] { lane.close_spare(); });
      return false;
    };
    co_await self->listener.accept_until_closed(std::move(hand_over), std::move(has_room));
  }

  static Task<> serve(std::shared_ptr<Shared> self, Lane& lane, Descriptor socket) {
    std::shared_ptr<Stream> stream;
    {
      // A throw here would leave the connection counted.
      const WaitForMemory wait;
      stream = std::make_shared<Stream>();
    }
    try {
      {
        const WaitForMemory wait;
        stream->adopt(std::move(socket), self->tls());
      }
      if (self->keep_alive_has_ended) stream->retire();
      co_await self->serve_requests(*stream, lane.add(stream));
    } catch (const std::exception& exception) {
      log::exception("a connection", exception);
    }
    stream->close();
    lane.streams.erase(stream);
    --lane.load;
  }

  // A client that has sent nothing is owed no answer.
  Task<> serve_requests(Stream& stream, Lane::Activity& activity) {
    Duration patience = service.limits.stall_timeout;
    while (stream.is_open() &&
           (!stream.input().empty() || co_await stream.read_more(Clock::now() + patience))) {
      activity.idle_since.reset();
      if (!co_await serve_request(stream, activity)) co_return;
      activity.idle_since = Clock::now();
      patience = is_draining ? kConnectionGrace : service.limits.idle_timeout;
    }
  }

  // Returns whether the connection can carry another.
  Task<bool> serve_request(Stream& stream, Lane::Activity& activity) {
    std::optional<HttpExchange> exchange(std::in_place, stream, service.limits, bytes_in_flight);
    Result<> handled;
    try {
      activity.exchange = &*exchange;
      const ScopeExit forget([&] { activity.exchange = nullptr; });
      handled = co_await handle(*exchange, stream, activity);
    } catch (const std::bad_alloc& exception) {
      handled = std::unexpected(error_of(exception));
    } catch (const std::exception& exception) {
      log::exception(excerpt(exchange->request().path), exception);
      handled = fail(ErrorKind::internal, "internal error");
    }
    if (!activity.spare_from) activity.spare_from = Clock::now() + kConnectionGrace;
    if (!handled && !exchange->response_begun()) {
      const Error& error = handled.error();
      co_await exchange->respond_error(error, service.error_body(error, exchange->request().path));
    }
    if (exchange->is_received()) co_return exchange->reusable();
    exchange.reset();
    activity.spare_from = Clock::now();
    co_await discard_input(stream);
    co_return false;
  }

  Task<Result<>> handle(HttpExchange& exchange, Stream& stream, Lane::Activity& activity) {
    Result<> head = co_await exchange.receive_head();
    start_observing(service, exchange);
    if (!head) co_return head;
    // Otherwise a client could keep every connection by never resting for long.
    if (connections() > requests_among(service.limits.max_connections).limit) stream.retire();
    const auto origin = service.allows_origin ? exchange.request().header("origin") : std::nullopt;
    const bool is_allowed = origin && service.allows_origin(*origin);
    if (is_allowed) add_cors_headers(exchange, *origin);
    if (origin && exchange.request().method == "OPTIONS") {
      if (is_allowed) co_return co_await answer_preflight(exchange);
      co_return fail(ErrorKind::forbidden, "this page's origin is not in the setting cors_origins");
    }
    const auto caller = service.screen ? service.screen(exchange.request()) : TenantShare();
    if (!caller) co_return std::unexpected(caller.error());

    const TenantShare tenant = caller->value_or(TenantShare());
    Gate::Pass place(requests, tenant);
    if (*caller) activity.spare_from.reset();
    if (*caller && !place.try_enter()) {
      // While it waits it keeps others in the kernel's queue, where no share counts. So for a while
      // after one has waited in vain, the next ones are refused at once.
      const bool may_wait = tenant.fraction == 1
                                ? Clock::now() > waited_in_vain.load() + kCrowdedPatience
                                : requests.is_within_share(tenant);
      if (!may_wait || !co_await place.enter(Clock::now() + kCrowdedPatience)) {
        if (may_wait) waited_in_vain = Clock::now();
        stream.retire();
        co_return fail(ErrorKind::unavailable,
                       "the server is overloaded: it has as many connections as it may");
      }
    }
    if (Result<> body = co_await exchange.receive_body(tenant); !body) co_return body;
    co_await dispatch(service, exchange);
    co_return {};
  }

  std::size_t connections() const {
    std::size_t sum = 0;
    for (const Lane& lane : lanes) sum += lane.load;
    return sum;
  }

  HttpService service;
  mutable std::mutex tls_mutex;
  std::atomic<bool> keep_alive_has_ended = false;
  std::atomic<bool> is_draining = false;
  Allowance bytes_in_flight{FairLimit::of(service.limits.max_bytes_in_flight)};
  Gate requests{requests_among(service.limits.max_connections)};
  std::atomic<TimePoint> waited_in_vain{};
  Listener listener;
  std::deque<Lane> lanes;
};

HttpServer::HttpServer(const Address& address, const std::vector<EventLoop*>& loops,
                       HttpService service, std::optional<int> inherited)
    : shared_(std::make_shared<Shared>(address, loops, std::move(service), inherited)) {
  loops.front()->spawn(tasks_.hold(), Shared::accept(shared_, tasks_.hold()));
}

void HttpServer::set_tls(TlsContext tls) {
  const std::scoped_lock lock(shared_->tls_mutex);
  shared_->service.tls = std::move(tls);
}

void HttpServer::end_keep_alive() {
  shared_->keep_alive_has_ended = true;
  shared_->for_each_stream(&Stream::retire);
}

void HttpServer::stop_accepting() {
  shared_->lanes.front().loop.call([this] { shared_->listener.close(); });
}

void HttpServer::drain(Job on_drained) {
  shared_->is_draining = true;
  stop_accepting();
  tasks_.close(std::move(on_drained));
}

void HttpServer::close_idle_connections() {
  for (Lane& lane : shared_->lanes) lane.loop.call([&lane] { lane.close_idle(); });
}

void HttpServer::interrupt_requests() {
  shared_->for_each_stream(&Stream::interrupt);
}

const Address& HttpServer::address() const {
  return shared_->listener.address();
}

std::string HttpServer::url() const {
  return address().to_url(shared_->tls() ? "https" : "http");
}

std::size_t HttpServer::connections() const {
  return shared_->connections();
}

std::size_t HttpServer::bytes_in_flight() const {
  return shared_->bytes_in_flight.used();
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
HttpServer::~HttpServer() {
  stop_accepting();
  shared_->for_each_stream(&Stream::close);
  tasks_.join();
}

}  // namespace baton::net
