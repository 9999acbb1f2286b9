#include "baton/net/http_server.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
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

  struct Activity {
    std::optional<TimePoint> idle_since = Clock::now();  // none during a request
    bool has_been_served = false;
  };

  void close_spare(bool only_served_ones) const {
    for (const auto& [stream, activity] : streams) {
      const bool is_spare =
          activity.idle_since && Clock::now() - *activity.idle_since > kSpareAfter;
      if (is_spare && (activity.has_been_served || !only_served_ones)) stream->close();
    }
  }

  EventLoop& loop;
  std::atomic<std::size_t> load = 0;
  std::unordered_map<std::shared_ptr<Stream>, Activity> streams;  // used only on `loop`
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
  Shared(const Address& address, const std::vector<EventLoop*>& loops, HttpService routes,
         std::optional<int> inherited)
      : service(std::move(routes)),
        listener(*loops.front(), address, inherited),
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

  static Task<> accept(std::shared_ptr<Shared> self) {
    Listener::OnAccept hand_over = [&self](int descriptor, bool ipv6) {
      Lane& lane =
          *std::ranges::min_element(self->lanes, {}, [](const Lane& l) { return l.load.load(); });
      ++lane.load;
      lane.loop.spawn(serve(self, lane, descriptor, ipv6));
    };
    Listener::HasRoom has_room = [&self] {
      if (self->connections() < self->service.limits.max_connections) return true;
      for (Lane& lane : self->lanes) lane.loop.post([self, &lane] { lane.close_spare(true); });
      return false;
    };
    co_await self->listener.accept_until_closed(std::move(hand_over), std::move(has_room));
  }

  static Task<> serve(std::shared_ptr<Shared> self, Lane& lane, int descriptor, bool ipv6) {
    const auto stream = std::make_shared<Stream>();
    try {
      stream->adopt(descriptor, ipv6, self->tls());
      if (self->keep_alive_has_ended) stream->retire();
      co_await self->serve_requests(*stream, lane.streams[stream]);
    } catch (const std::exception& exception) {
      log::error("a connection failed: {}", exception.what());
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
      if (!co_await serve_request(service, stream, bytes_in_flight)) co_return;
      activity = {.has_been_served = true};
      patience = service.limits.idle_timeout;
    }
  }

  std::size_t connections() const {
    std::size_t sum = 0;
    for (const Lane& lane : lanes) sum += lane.load;
    return sum;
  }

  HttpService service;
  mutable std::mutex tls_mutex;
  std::atomic<bool> keep_alive_has_ended = false;
  Allowance bytes_in_flight{service.limits.max_bytes_in_flight};
  Listener listener;
  std::deque<Lane> lanes;
};

HttpServer::HttpServer(const Address& address, const std::vector<EventLoop*>& loops,
                       HttpService service, std::optional<int> inherited)
    : shared_(std::make_shared<Shared>(address, loops, std::move(service), inherited)) {
  loops.front()->spawn(Shared::accept(shared_));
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

void HttpServer::close_idle_connections() {
  for (Lane& lane : shared_->lanes) lane.loop.call([&lane] { lane.close_spare(false); });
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
}

}  // namespace baton::net
