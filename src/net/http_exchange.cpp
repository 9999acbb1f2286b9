#include "baton/net/http_exchange.h"

#include <array>
#include <charconv>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/working_set.h"
#include "baton/net/content_coding.h"

#include "http_parser.h"
#include "pacer.h"

namespace baton::net {
namespace {

// A body may take the stall timeout, and a second more for each of these bytes.
constexpr std::size_t kSlowestBytesPerSecond = 4096;
// Larger ones cannot take the last of the bytes in flight.
constexpr std::size_t kSmallBodyBytes = 32 << 10;
constexpr std::size_t kSmallReplyBytes = 1 << 20;

std::unexpected<Error> no_room() {
  return fail(ErrorKind::unavailable,
              "the server holds as many bytes of requests and replies as limits.bytes_in_flight "
              "allows");
}

std::string chunk_head(std::size_t bytes) {
  std::array<char, 16> digits{};
  std::string head(digits.data(), std::to_chars(digits.begin(), digits.end(), bytes, 16).ptr);
  return std::move(head += "\r\n");
}

}  // namespace

HttpExchange::HttpExchange(Stream& stream, const HttpLimits& limits, Allowance& bytes_in_flight)
    : stream_(stream), limits_(limits), bytes_in_flight_(bytes_in_flight) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
HttpExchange::~HttpExchange() {
  if (!observer_) return;
  const WaitForMemory wait;
  log::on_exception("recording a request", [this] { observer_->on_end(status_, error_); });
}

HttpExchange::DisconnectGuard::DisconnectGuard(HttpExchange& exchange,
                                               std::function<void()> on_disconnect)
    : stream_(exchange.stream_) {
  stream_.watch(std::move(on_disconnect));
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
HttpExchange::DisconnectGuard::~DisconnectGuard() {
  stream_.watch({});
}

Task<Result<>> HttpExchange::receive_head() {
  parser_ = HttpParser::for_request(limits_.max_body_bytes);
  const Result<> status =
      co_await parser_->read_head(stream_, Clock::now() + limits_.stall_timeout);
  HttpMessage& message = parser_->message;
  request_ = {.method = message.method,
              .path = message.path,
              .version = message.version,
              .headers = std::move(message.headers)};
  co_return note_received(status);
}

Result<> HttpExchange::hold_body(std::size_t bytes) {
  body_bytes_ = bytes;
  if (held_bytes_->grow_to(bytes, bytes > kSmallBodyBytes)) return {};
  return no_room();
}

Result<> HttpExchange::unpack_body() {
  const auto may_grow_to = [&](std::size_t bytes) -> Result<> {
    if (bytes <= limits_.max_body_bytes) return hold_body(std::max(bytes, body_bytes_));
    return fail(ErrorKind::too_large, "the request body unpacks to over the limit of {} bytes",
                limits_.max_body_bytes);
  };
  auto body = unpack(request_.header("content-encoding").value_or(""), request_.body, may_grow_to);
  if (!body) return std::unexpected(std::move(body.error()));
  request_.body = std::move(*body);
  return {};
}

Result<> HttpExchange::hold_bytes(std::size_t bytes) {
  if (held_bytes_->grow_to(body_bytes_ + bytes, bytes > kSmallReplyBytes)) return {};
  return no_room();
}

bool HttpExchange::reusable() const {
  return keep_alive_ && progress_ == Progress::complete && !stream_.has_dropped_input();
}

Task<Result<>> HttpExchange::receive_body(const TenantShare& tenant) {
  held_bytes_.emplace(bytes_in_flight_, tenant);
  // A burst of uploads must not hold up running streams, nor probes, which have no body.
  if (is_received_) {
    if (!request_.body.empty()) co_await Pacer::turn();
    co_return hold_body(request_.body.size());
  }
  // Only what has arrived is booked, or idle clients could use it all up.
  if (parser_->announced_bytes() > bytes_in_flight_.limit() - bytes_in_flight_.used())
    co_return no_room();

  Result<> status;
  if (request_.header("expect")) {
    constexpr std::array<std::string_view, 1> kContinue{"HTTP/1.1 100 Continue\r\n\r\n"};
    status = co_await stream_.write(kContinue, limits_.stall_timeout);
  }
  const TimePoint start = Clock::now();
  const std::string& body = parser_->message.body;
  while (status && !parser_->done()) {
    co_await Pacer::turn();
    const TimePoint paid_until = start + std::chrono::seconds(body.size() / kSlowestBytesPerSecond);
    stalled_since_ = std::min(Clock::now(), paid_until);
    status = co_await parser_->read_body_part(stream_, *stalled_since_ + limits_.stall_timeout);
    stalled_since_.reset();
    if (status) status = hold_body(body.size());
  }
  co_return note_received(std::move(status));
}

Result<> HttpExchange::note_received(Result<> status) {
  if (status && !parser_->done()) return status;
  if (status) {
    is_received_ = true;
    // HTTP/1.0 has no chunks, so there a stream can end only by closing.
    keep_alive_ = parser_->keep_alive() && request_.version == 11;
    request_.body = std::move(parser_->message.body);
    stream_.shrink();
  }
  parser_.reset();
  if (!status && status.error().kind == ErrorKind::unreachable)
    return std::unexpected(client_has_left());
  if (status || status.error().kind != ErrorKind::timeout) return status;
  return fail(ErrorKind::too_slow, "the request arrived too slowly");
}

void HttpExchange::add_header(std::string_view name, std::string_view value) {
  extra_headers_ += fmt::format("{}: {}\r\n", name, value);
}

Task<Result<>> HttpExchange::respond(int status, std::string_view content_type, std::string body) {
  const std::string start =
      head(status, content_type, fmt::format("Content-Length: {}\r\n", body.size()));
  if (request_.method == "HEAD") body.clear();
  progress_ = Progress::complete;
  const std::array<std::string_view, 2> parts{start, body};
  co_return co_await stream_.write(parts, limits_.stall_timeout);
}

Task<Result<>> HttpExchange::respond_error(const Error& error, std::string json) {
  if (error.kind == ErrorKind::unavailable || error.kind == ErrorKind::rate_limited)
    add_header("Retry-After", std::to_string(error.retry_after_s));
  if (error.kind == ErrorKind::unsupported) add_header("Accept-Encoding", kContentCodings);
  if (error.kind == ErrorKind::unauthorized) add_header("WWW-Authenticate", "Bearer");
  error_ = error;
  return respond(http_status(error.kind), kJsonType, std::move(json));
}

Task<Result<>> HttpExchange::send_events(std::string_view events, bool last) {
  const bool chunked = request_.version == 11;
  std::string start;
  if (!response_begun()) {
    // The second header tells nginx, if it is in front of us, not to hold events back.
    add_header("Cache-Control", "no-cache");
    add_header("X-Accel-Buffering", "no");
    start = head(200, kEventStreamType, chunked ? "Transfer-Encoding: chunked\r\n" : "");
  }
  progress_ = last ? Progress::complete : Progress::begun;

  std::array<std::string_view, 4> parts{"", events, "", ""};
  if (chunked && !events.empty()) {
    start += chunk_head(events.size());
    parts[2] = "\r\n";
  }
  if (chunked && last) parts[3] = "0\r\n\r\n";
  parts[0] = start;
  if (!last && stream_.try_to_queue(parts)) co_return {};
  co_return co_await stream_.write(parts, limits_.stall_timeout);
}

bool HttpExchange::try_to_queue_events(std::string_view events) {
  if (progress_ != Progress::begun || request_.version != 11 || events.empty()) return false;
  WorkingSet::note(*this, stream_);
  const std::string size = chunk_head(events.size());
  return stream_.try_to_queue(std::array<std::string_view, 3>{size, events, "\r\n"});
}

std::string HttpExchange::head(int status, std::string_view content_type,
                               std::string_view framing) {
  status_ = status;
  keep_alive_ = keep_alive_ && !stream_.is_retiring();
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}{}\r\n", status,
                     reason_phrase(status), content_type, framing, extra_headers_,
                     keep_alive_ ? "" : "Connection: close\r\n");
}

}  // namespace baton::net
