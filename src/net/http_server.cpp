#include "baton/net/http_server.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <unordered_set>

#include "baton/base/log.h"
#include "baton/base/text.h"

#include "listener.h"
#include "stream.h"

namespace baton::net {
namespace {

// One loop's share of the connections.
struct Lane {
  explicit Lane(EventLoop* event_loop) : loop(*event_loop) {}

  EventLoop& loop;
  std::atomic<std::size_t> load = 0;
  std::unordered_set<std::shared_ptr<Stream>> streams;  // used only on `loop`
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

Task<> serve_requests(const HttpService& service, Stream& stream) {
  while (true) {
    HttpExchange exchange(stream, service.limits);
    const Result<> received = co_await exchange.receive();
    Result<> handled = received;
    try {
      if (received) co_await dispatch(service, exchange);
    } catch (const std::exception& exception) {
      log::error("{} failed: {}", excerpt(exchange.request().path), exception.what());
      handled = fail(ErrorKind::internal, "internal error");
    }

    if (!handled && !exchange.response_begun()) {
      const Error& error = handled.error();
      co_await exchange.respond(http_status(error.kind), kJsonType,
                                service.error_body(error, exchange.request().path));
    }
    if (!received) co_await discard_input(stream);
    if (!exchange.reusable() || !stream.is_open()) co_return;
  }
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
    co_await self->listener.accept_until_closed(std::move(hand_over));
  }

  static Task<> serve(std::shared_ptr<Shared> self, Lane& lane, int descriptor, bool ipv6) {
    const auto stream = std::make_shared<Stream>();
    stream->adopt(descriptor, ipv6);
    lane.streams.insert(stream);
    co_await serve_requests(self->service, *stream);
    stream->close();
    lane.streams.erase(stream);
    --lane.load;
  }

  HttpService service;
  Listener listener;
  std::deque<Lane> lanes;
};

HttpServer::HttpServer(const Address& address, const std::vector<EventLoop*>& loops,
                       HttpService service)
    : shared_(std::make_shared<Shared>(address, loops, std::move(service))),
      address_{address.host, shared_->listener.port()} {
  loops.front()->spawn(Shared::accept(shared_));
}

HttpServer::~HttpServer() {
  shared_->lanes.front().loop.call([this] { shared_->listener.close(); });
  for (Lane& lane : shared_->lanes) {
    lane.loop.call([&lane] {
      for (const auto& stream : lane.streams) stream->close();
    });
  }
}

}  // namespace baton::net
