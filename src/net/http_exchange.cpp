#include "baton/net/http_exchange.h"

#include <array>

#include "http_parser.h"

namespace baton::net {

HttpExchange::DisconnectGuard::DisconnectGuard(HttpExchange& exchange,
                                               std::function<void()> on_disconnect)
    : stream_(exchange.stream_) {
  stream_.watch(std::move(on_disconnect));
}

HttpExchange::DisconnectGuard::~DisconnectGuard() {
  stream_.watch({});
}

Task<Result<>> HttpExchange::receive() {
  Result<> status;
  if (stream_.input().empty())
    status = co_await stream_.read_more(Clock::now() + limits_.idle_timeout);

  const auto parser = HttpParser::for_request(limits_.max_body_bytes);
  if (status) status = co_await parser->read_head(stream_, Clock::now() + limits_.stall_timeout);
  if (status && !parser->done() && parser->message.header("expect")) {
    constexpr std::array<std::string_view, 1> kContinue{"HTTP/1.1 100 Continue\r\n\r\n"};
    status = co_await stream_.write(kContinue, limits_.stall_timeout);
  }
  while (status && !parser->done()) {
    status = co_await parser->read_body_part(stream_, Clock::now() + limits_.stall_timeout);
  }

  // A client that has gone silent is owed no answer.
  if (!status && status.error().kind == ErrorKind::timeout) stream_.close();
  // HTTP/1.0 has no chunks, so there a stream can end only by closing.
  keep_alive_ = status && parser->keep_alive() && parser->message.version == 11;
  request_ = std::move(parser->message);
  co_return status;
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
    start += fmt::format("{:x}\r\n", events.size());
    parts[2] = "\r\n";
  }
  if (chunked && last) parts[3] = "0\r\n\r\n";
  parts[0] = start;
  co_return co_await stream_.write(parts, limits_.stall_timeout);
}

std::string HttpExchange::head(int status, std::string_view content_type,
                               std::string_view framing) const {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}{}\r\n", status,
                     reason_phrase(status), content_type, framing, extra_headers_,
                     keep_alive_ ? "" : "Connection: close\r\n");
}

}  // namespace baton::net
