#include "baton/net/http_call.h"

#include <array>
#include <deque>
#include <map>

#include "baton/base/low_memory.h"
#include "baton/base/working_set.h"

#include "http_parser.h"

namespace baton::net {
namespace {

constexpr std::size_t kMaxWholeBodyBytes = 64 << 20;

// The idle connections of one loop.
class ConnectionPool {
 public:
  // A connection that was verified by other rules is not the same.
  using Server = std::pair<Address, TlsContext>;

  static ConnectionPool& current() {
    thread_local ConnectionPool pool;
    return pool;
  }

  // The connection used last, so that the surplus ages out. Null if there is none.
  std::shared_ptr<Stream> take(const Server& server) {
    const auto found = idle_.find(server);
    if (found == idle_.end()) return nullptr;
    std::deque<Idle>& idle = found->second;
    close_old(idle);
    while (!idle.empty()) {
      std::shared_ptr<Stream> stream = std::move(idle.back().stream);
      idle.pop_back();
      stream->watch({});
      if (stream->is_open() && stream->input().empty() && !stream->has_dropped_input())
        return stream;
      stream->close();
    }
    return nullptr;
  }

  void put(const Server& server, std::shared_ptr<Stream> stream) {
    stream->shrink(kMaxKeptBufferBytes);
    stream->watch([] {});  // Frees the descriptor as soon as the server closes.
    const TimePoint now = Clock::now();
    if (now > next_sweep_) forget_unused_servers(now);
    std::deque<Idle>& idle = idle_[server];
    idle.push_back({std::move(stream), now});
    if (idle.size() <= kMaxKept) return;
    idle.front().stream->close();
    idle.pop_front();
  }

 private:
  // Engines close an idle connection after 5 s, so ours is retired first.
  static constexpr auto kMaxIdle = std::chrono::seconds(4);
  static constexpr std::size_t kMaxKept = 256;
  static constexpr std::size_t kMaxKeptBufferBytes = 8192;

  struct Idle {
    std::shared_ptr<Stream> stream;
    TimePoint since;
  };

  static void close_old(std::deque<Idle>& idle) {
    while (!idle.empty() && Clock::now() - idle.front().since > kMaxIdle) {
      idle.front().stream->close();
      idle.pop_front();
    }
  }

  // Addresses come and go, and each reload makes new TLS contexts.
  void forget_unused_servers(TimePoint now) {
    next_sweep_ = now + kMaxIdle;
    for (auto& [server, idle] : idle_) close_old(idle);
    std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
  }

  std::map<Server, std::deque<Idle>> idle_;
  TimePoint next_sweep_;
};

}  // namespace

HttpCall::HttpCall(Address server, Duration connect_timeout, TlsContext tls)
    : server_(std::move(server)), connect_timeout_(connect_timeout), tls_(std::move(tls)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
HttpCall::~HttpCall() {
  if (!stream_) return;
  const WaitForMemory wait;
  const bool complete = response_ && response_->done() && response_->keep_alive();
  if (complete && !cancelled_ && stream_->is_open()) {
    ConnectionPool::current().put({server_, tls_}, std::move(stream_));
  } else {
    stream_->close();
  }
}

void HttpCall::add_header(std::string_view name, std::string_view value) {
  headers_ += fmt::format("{}: {}\r\n", name, value);
}

Task<Result<int>> HttpCall::send(std::string_view method, std::string_view path,
                                 std::span<const std::string_view> body, TimePoint deadline) {
  std::size_t length = 0;
  for (const std::string_view part : body) length += part.size();
  const std::string head =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}\r\n",
                  method, path, server_.to_string(), content_type_, length, headers_);
  std::vector<std::string_view> request;
  request.reserve(1 + body.size());
  request.emplace_back(head);
  request.insert(request.end(), body.begin(), body.end());

  if (!cancelled_) stream_ = ConnectionPool::current().take({server_, tls_});
  if (stream_) {
    auto status = co_await exchange_heads(request, deadline);
    // The server may have closed this connection just as we reused it. So we send it once more.
    const bool stale =
        !status && status.error().kind == ErrorKind::unreachable && !response_->started();
    if (!stale) co_return status;
  }

  if (cancelled_) co_return fail(ErrorKind::cancelled, "cancelled");
  sent_ = false;
  stream_ = std::make_shared<Stream>();
  const auto connected =
      co_await stream_->connect(server_, std::min(deadline, Clock::now() + connect_timeout_), tls_);
  if (!connected) co_return std::unexpected(connected.error());
  co_return co_await exchange_heads(request, deadline);
}

Task<Result<int>> HttpCall::exchange_heads(std::span<const std::string_view> request,
                                           TimePoint deadline) {
  response_ = HttpParser::for_response(keeps_headers_);
  Result<> status = co_await stream_->write(request, deadline - Clock::now());
  sent_ = status.has_value();
  may_have_arrived_ = may_have_arrived_ || sent_;
  if (status) status = co_await response_->read_head(*stream_, deadline);
  if (!status) co_return std::unexpected(status.error());
  co_return response_->message.status;
}

Result<std::optional<std::string_view>> HttpCall::take_some() {
  std::string& body = response_->message.body;
  if (std::exchange(has_delivered_, false)) body.clear();
  if (body.empty()) {
    Result<bool> has_part = response_->take_body_part(*stream_);
    if (!has_part) return std::unexpected(std::move(has_part.error()));
    if (!*has_part) return std::nullopt;
  }
  has_delivered_ = true;
  WorkingSet::note(*stream_);
  WorkingSet::note_bytes(body.data(), body.size());
  return body;
}

void HttpCall::delay_acks(bool delays) {
  stream_->delay_acks(delays);
}

Wakeup::Awaiter HttpCall::wait_for_more(TimePoint deadline) {
  return stream_->wait_for_input(deadline);
}

Task<Result<std::string_view>> HttpCall::read_some(TimePoint deadline) {
  while (true) {
    auto bytes = take_some();
    if (!bytes) co_return std::unexpected(std::move(bytes.error()));
    if (*bytes) co_return **bytes;
    if (!co_await wait_for_more(deadline)) co_return fail(ErrorKind::timeout, "timed out");
  }
}

Task<Result<std::string>> HttpCall::read_all(TimePoint deadline) {
  std::string body;
  while (body.size() <= kMaxWholeBodyBytes) {
    const auto part = co_await read_some(deadline);
    if (!part) co_return std::unexpected(part.error());
    if (part->empty()) co_return body;
    body += *part;
  }
  co_return fail(ErrorKind::upstream, "the response is over {} bytes", kMaxWholeBodyBytes);
}

Task<Result<HttpMessage>> HttpCall::fetch(std::string_view method, std::string_view path,
                                          std::string body, Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  const std::array<std::string_view, 1> parts{body};
  keeps_headers_ = true;
  const auto status = co_await send(method, path, parts, deadline);
  if (!status) co_return std::unexpected(status.error());
  auto content = co_await read_all(deadline);
  if (!content) co_return std::unexpected(content.error());
  co_return HttpMessage{.status = *status,
                        .headers = std::move(response_->message.headers),
                        .body = std::move(*content)};
}

void HttpCall::stop_sending() {
  if (!sent_) return cancel();
  cancelled_ = true;
  stream_->stop_sending();
}

void HttpCall::cancel() {
  cancelled_ = true;
  if (stream_) stream_->close();
}

}  // namespace baton::net
