#include "baton/net/http_server.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <unordered_map>

#include "baton/base/log.h"
#include "baton/base/text.h"

#include "listener.h"
#include "stream.h"

namespace baton::net {
namespace {

// At the limit of connections, one that has been idle for this long makes room.
constexpr auto kSpareAfter = std::chrono::milliseconds(500);

// One loop's share of the connections.
struct Lane {
  explicit Lane(EventLoop* event_loop) : loop(*event_loop) {}

  void close_spare() const {
    for (const auto& [stream, idle_since] : streams) {
      if (idle_since && Clock::now() - *idle_since > kSpareAfter) stream->close();
    }
  }

  EventLoop& loop;
  std::atomic<std::size_t> load = 0;
  // Each with the end of its last response, if no request has come since. Used only on `loop`.
  std::unordered_map<std::shared_ptr<Stream>, std::optional<TimePoint>> streams;
};

Task<> dispatch(const HttpService& service, HttpExchange& exchange) {
  const HttpMessage& request = exchange.request();
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  const HttpRoute* same_path = nullptr;
  for (const HttpRoute& route : service.routes) {
    const bool is_folder = route.path.size() > 1 && route.path.ends_with('/');
    if (is_folder ? !request.path.starts_with(route.path) : route.path != request.path) continue;
    if (route.method == method) co_return co_await route.handler(exchange);
    same_path = &route;
  }

  Error error{ErrorKind::not_found, fmt::format("there is no route {}", excerpt(request.path))};
  if (same_path != nullptr) {
    error = {ErrorKind::invalid, fmt::format("{} takes {}", request.path, same_path->method)};
    exchange.add_header("Allow", same_path->method);
  }
  co_await exchange.respond(same_path != nullptr ? 405 : 404, kJsonType,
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

// Returns whether the connection can carry another.
Task<bool> serve_request(const HttpService& service, Stream& stream, Allowance& bytes_in_flight) {
  std::optional<HttpExchange> exchange(std::in_place, stream, service.limits, bytes_in_flight);
  Result<> handled;
  try {
    handled = co_await exchange->receive_head();
    if (handled && service.screen) handled = service.screen(exchange->request());
    if (handled) handled = co_await exchange->receive_body();
    if (handled) co_await dispatch(service, *exchange);
  } catch (const std::bad_alloc&) {
    handled = fail(ErrorKind::unavailable, "the server is out of memory");
  } catch (const std::exception& exception) {
    log::error("{} failed: {}", excerpt(exchange->request().path), exception.what());
    handled = fail(ErrorKind::internal, "internal error");
  }

  if (!handled && !exchange->response_begun()) {
    const Error& error = handled.error();
    co_await exchange->respond_error(error, service.error_body(error, exchange->request().path));
  }
  if (exchange->is_received()) co_return exchange->reusable();
  exchange.reset();
  co_await discard_input(stream);
  co_return false;
}

}  // namespace

Task<> serve_json(std::string body, HttpExchange& exchange) {
  co_await exchange.respond(200, kJsonType, std::move(body));
}

struct HttpServer::Shared {
  Shared(const Address& address, const std::vector<EventLoop*>& loops, HttpService routes)
      : service(std::move(routes)),
        listener(*loops.front(), address),
        lanes(loops.begin(), loops.end()) {}

  static Task<> accept(std::shared_ptr<Shared> self) {
    Listener::OnAccept hand_over = [&self](int descriptor, bool ipv6) {
      Lane& lane =
          *std::ranges::min_element(self->lanes, {}, [](const Lane& l) { return l.load.load(); });
      ++lane.load;
      lane.loop.spawn(serve(self, lane, descriptor, ipv6));
    };
    Listener::HasRoom has_room = [&self] {
      if (self->connections() < self->service.limits.max_connections) return true;
      for (Lane& lane : self->lanes) lane.loop.post([self, &lane] { lane.close_spare(); });
      return false;
    };
    co_await self->listener.accept_until_closed(std::move(hand_over), std::move(has_room));
  }

  static Task<> serve(std::shared_ptr<Shared> self, Lane& lane, int descriptor, bool ipv6) {
    const auto stream = std::make_shared<Stream>();
    try {
      stream->adopt(descriptor, ipv6, self->service.tls);
      co_await self->serve_requests(*stream, lane.streams[stream]);
    } catch (const std::exception& exception) {
      log::error("a connection failed: {}", exception.what());
    }
    stream->close();
    lane.streams.erase(stream);
    --lane.load;
  }

  // A client that has sent nothing is owed no answer.
  Task<> serve_requests(Stream& stream, std::optional<TimePoint>& idle_since) {
    Duration patience = service.limits.stall_timeout;
    while (stream.is_open() &&
           (!stream.input().empty() || co_await stream.read_more(Clock::now() + patience))) {
      idle_since.reset();
      if (!co_await serve_request(service, stream, bytes_in_flight)) co_return;
      idle_since = Clock::now();
      patience = service.limits.idle_timeout;
    }
  }

  std::size_t connections() const {
    std::size_t sum = 0;
    for (const Lane& lane : lanes) sum += lane.load;
    return sum;
  }

  HttpService service;
  Allowance bytes_in_flight{service.limits.max_bytes_in_flight};
  Listener listener;
  std::deque<Lane> lanes;
};

HttpServer::HttpServer(const Address& address, const std::vector<EventLoop*>& loops,
                       HttpService service)
    : shared_(std::make_shared<Shared>(address, loops, std::move(service))),
      address_{address.host, shared_->listener.port()} {
  loops.front()->spawn(Shared::accept(shared_));
}

std::string HttpServer::url() const {
  return address_.to_url(shared_->service.tls ? "https" : "http");
}

std::size_t HttpServer::connections() const {
  return shared_->connections();
}

std::size_t HttpServer::bytes_in_flight() const {
  return shared_->bytes_in_flight.used();
}

HttpServer::~HttpServer() {
  shared_->lanes.front().loop.call([this] { shared_->listener.close(); });
  for (Lane& lane : shared_->lanes) {
    lane.loop.call([&lane] {
      for (const auto& [stream, idle_since] : lane.streams) stream->close();
    });
  }
}

}  // namespace baton::net
