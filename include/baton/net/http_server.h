#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "baton/net/address.h"
#include "baton/net/event_loop.h"
#include "baton/net/http_exchange.h"
#include "baton/net/tls.h"

namespace baton::net {

// How long a connection has to show a key, and how long it may rest between requests, when
// connections are being closed.
inline constexpr auto kConnectionGrace = std::chrono::milliseconds(500);

// A path that ends in a slash, other than the root, stands for all that are under it.
struct HttpRoute {
  std::string method;  // GET also answers HEAD
  std::string path;
  std::function<Task<>(HttpExchange&)> handler;
};

// Answers 200. With `body` bound, it is the handler of a route whose answer never changes.
Task<> serve_json(std::string body, HttpExchange& exchange);

struct HttpService {
  std::vector<HttpRoute> routes;
  // The JSON body for a request that reached no handler, or whose handler threw.
  std::function<std::string(const Error&, std::string_view path)> error_body;
  HttpLimits limits;
  TlsContext tls;
  // If set, it tells by a request's head who is calling, and may refuse it before its body is read.
  // No tenant stands for a probe, which needs no key and waits for nobody.
  std::function<Result<std::optional<TenantShare>>(const HttpMessage&)> screen;
  // If set, it tells whether a web page of that origin may call the service.
  std::function<bool(std::string_view origin)> allows_origin;
  // If set, it is called for every request, a malformed one too. `route` is the path of the route
  // that the request is for, and lasts as long as the server. It is empty if there is none.
  std::function<std::unique_ptr<HttpObserver>(HttpExchange&, std::string_view route)> observe;
};

// Accepts on the first loop, and gives each connection for good to the loop that has the fewest.
class HttpServer {
 public:
  // Binds at once, and throws a Failure if it cannot. Port 0 takes a free port. An `inherited`
  // listening socket takes the address's place.
  HttpServer(const Address& address, const std::vector<EventLoop*>& loops, HttpService service,
             std::optional<int> inherited = std::nullopt);
  // Closes every connection, which running handlers see as their client leaving, and waits for
  // those. The loops must still be running.
  ~HttpServer();

  // For the connections that come from now on.
  void set_tls(TlsContext tls);

  // The steps of a drain. Each further response closes its connection.
  void end_keep_alive();
  void stop_accepting();
  // Stops accepting, and calls back from any thread once the last connection has closed. One that
  // ends a response from now on closes after kConnectionGrace with no request.
  void drain(Job on_drained);
  // Closes those that have had no request for kConnectionGrace.
  void close_idle_connections();
  // Handlers see their client leave, but can still answer it.
  void interrupt_requests();

  const Address& address() const;
  std::string url() const;
  std::size_t connections() const;
  std::size_t bytes_in_flight() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  TaskGroup tasks_;
};

}  // namespace baton::net
