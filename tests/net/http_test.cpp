#include <atomic>
#include <future>

#include <gtest/gtest.h>

#include "baton/net/blocking.h"
#include "baton/net/http_call.h"
#include "baton/net/http_server.h"
#include "baton/net/thread_pool.h"

#include "stream.h"

namespace baton::net {
namespace {

using namespace std::chrono_literals;

Task<> echo(HttpExchange& http) {
  co_await http.respond(200, kJsonType, http.request().body);
}

Task<> two_events(HttpExchange& http) {
  co_await http.send_events("data: 1\n\n", false);
  co_await http.send_events("data: 2\n\n", true);
}

Task<> throw_up(HttpExchange&) {
  throw std::runtime_error("a secret detail");
  co_return;
}

Task<> wait_for_disconnect(HttpExchange& http, std::promise<void>& noticed) {
  Wakeup left;
  const HttpExchange::DisconnectGuard guard(http, [&left] { left.notify(); });
  co_await left.wait();
  noticed.set_value();
}

// Sends raw bytes, and returns all that the server says until it closes.
Task<std::string> converse(Address server, std::string request) {
  const auto stream = std::make_shared<Stream>();
  const TimePoint deadline = Clock::now() + 10s;
  co_await stream->connect(server, deadline);
  const std::array<std::string_view, 1> parts{request};
  co_await stream->write(parts, 10s);
  while (co_await stream->read_more(deadline)) {
  }
  co_return std::string(stream->input());
}

Task<Result<HttpMessage>> post(Address server, std::string path, std::string body,
                               Duration timeout) {
  HttpCall call(std::move(server), 10s);
  co_return co_await call.fetch("POST", path, std::move(body), timeout);
}

class Http : public testing::Test {
 protected:
  Http() { start(0); }

  void start(std::uint16_t port) {
    HttpService service{
        .routes = {{"POST", "/echo", echo},
                   {"POST", "/events", two_events},
                   {"POST", "/throw", throw_up},
                   {"POST", "/hang",
                    [this](auto& http) { return wait_for_disconnect(http, noticed); }}},
        .error_body = [](const Error& error, std::string_view) { return error.message; },
        .limits = {.max_body_bytes = 8 << 20}};
    server.emplace(Address{"127.0.0.1", port}, std::vector{&server_loop}, std::move(service));
  }

  template <class T>
  T run(Task<T> task) {
    return run_on(client_loop, std::move(task));
  }

  Result<HttpMessage> call(const std::string& path, const std::string& body = "",
                           Duration timeout = 10s) {
    return run(post(server->address(), path, body, timeout));
  }

  std::string raw(const std::string& request) { return run(converse(server->address(), request)); }

  std::promise<void> noticed;
  EventLoop server_loop{"server"};
  EventLoop client_loop{"client"};
  std::optional<HttpServer> server;
};

TEST_F(Http, CarriesABodyLargerThanTheSocketBuffers) {
  std::string body;
  for (int i = 0; body.size() < 7'000'000; ++i) body += std::to_string(i);
  EXPECT_TRUE(call("/echo", body)->body == body);
}

TEST_F(Http, ReadsAStreamedResponse) {
  EXPECT_EQ(call("/events")->body, "data: 1\n\ndata: 2\n\n");
}

TEST_F(Http, StreamsToHttp10WithoutChunks) {
  EXPECT_TRUE(
      raw("POST /events HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\ndata: 1\n\ndata: 2\n\n"));
}

TEST_F(Http, AnswersPipelinedRequestsInOrder) {
  const std::string reply =
      raw("POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n0\r\n\r\n"
          "POST /echo?x=1 HTTP/1.1\r\nContent-Length: 6\r\nConnection: close\r\n\r\nsecond");
  EXPECT_TRUE(reply.contains("\r\n\r\nfirstHTTP/1.1 200"));
  EXPECT_TRUE(reply.ends_with("\r\n\r\nsecond"));
}

TEST_F(Http, RefusesAnOversizedBodyEvenToAClientThatKeepsSending) {
  const auto response = call("/echo", std::string(9 << 20, 'x'));
  EXPECT_EQ(response->status, 413);
  EXPECT_EQ(response->body, "the request body is over the limit of 8388608 bytes");
}

TEST_F(Http, RefusesAmbiguousFraming) {
  EXPECT_TRUE(
      raw("POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n").starts_with("HTTP/1.1 400"));
}

TEST_F(Http, TellsAWrongMethodFromAWrongPath) {
  EXPECT_TRUE(raw("GET /echo HTTP/1.0\r\n\r\n").starts_with("HTTP/1.1 405"));
  EXPECT_EQ(call("/nothing")->status, 404);
}

TEST_F(Http, AHandlersExceptionBecomesAPlain500) {
  const auto response = call("/throw");
  EXPECT_EQ(response->status, 500);
  EXPECT_EQ(response->body, "internal error");
}

TEST_F(Http, NoticesAClientLeavingWithoutWritingToIt) {
  EXPECT_EQ(call("/hang", "", 200ms).error().kind, ErrorKind::timeout);
  EXPECT_EQ(noticed.get_future().wait_for(10s), std::future_status::ready);
}

TEST_F(Http, SurvivesTheServerClosingAPooledConnection) {
  ASSERT_EQ(call("/echo", "before")->body, "before");
  start(server->address().port);
  EXPECT_EQ(call("/echo", "after")->body, "after");
}

TEST_F(Http, ARefusedConnectionIsUnreachable) {
  const Address gone = server->address();
  server.reset();
  EXPECT_EQ(run(post(gone, "/echo", "", 10s)).error().kind, ErrorKind::unreachable);
}

Task<bool> works_elsewhere_and_comes_back(ThreadPool& pool) {
  const auto home = std::this_thread::get_id();
  const auto worker = co_await pool.run([] { return std::this_thread::get_id(); });
  co_return worker != home&& std::this_thread::get_id() == home;
}

TEST_F(Http, PoolWorkLeavesTheLoopAndReturnsToIt) {
  ThreadPool pool("pool", 1);
  EXPECT_TRUE(run(works_elsewhere_and_comes_back(pool)));
}

}  // namespace
}  // namespace baton::net
