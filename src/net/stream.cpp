#include "stream.h"

#include <algorithm>

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/container/small_vector.hpp>

#include "baton/base/low_memory.h"

#include "loop_state.h"

namespace baton::net {
namespace {

using asio::ip::tcp;
using boost::system::error_code;
using Wait = TlsSession::Wait;
using Buffers = boost::container::small_vector<asio::const_buffer, 4>;

// The buffer starts small, for the sake of many idle streams, and grows when reads fill it.
constexpr std::size_t kInitialBufferBytes = 1024;
constexpr std::size_t kBulkBufferBytes = 65536;
constexpr std::size_t kMaxDroppedBytes = 64 << 20;

Error connection_error(const error_code& error) {
  const WaitForMemory wait;
  // That is our own shortage, and says nothing of the peer.
  if (error == asio::error::no_descriptors ||
      error == boost::system::errc::too_many_files_open_in_system)
    return {ErrorKind::unavailable, "the router is out of file descriptors"};
  return {ErrorKind::unreachable,
          error == asio::error::eof ? "the connection was closed" : error.message()};
}

tcp::socket::wait_type wait_type(Wait wait) {
  return wait == Wait::readable ? tcp::socket::wait_read : tcp::socket::wait_write;
}

// Small parts share one record.
TlsSession::Step write_record(TlsSession& tls, const Buffers& unsent) {
  thread_local std::array<char, 16384> record;
  return tls.write(std::span(record).first(asio::buffer_copy(asio::buffer(record), unsent)));
}

}  // namespace

struct Stream::Socket : asio::basic_stream_socket<tcp, Executor> {
  using basic_stream_socket::basic_stream_socket;
};

Stream::Stream()
    : socket_(std::make_unique<Socket>(current_executor())), buffer_(kInitialBufferBytes) {}

Stream::~Stream() = default;

Task<Result<>> Stream::connect(Address address, TimePoint deadline, TlsContext tls) {
  const auto connect_to = [self = shared_from_this()](const auto& endpoints) {
    asio::async_connect(*self->socket_, endpoints, [self](const error_code& error, const auto&) {
      if (error) self->close_with(connection_error(error));
      self->progress_.notify();
    });
  };

  // A lookup cannot be cancelled, so it is left to finish by itself if the deadline comes first.
  asio::ip::basic_resolver<tcp, Executor> resolver(current_executor());
  error_code not_numeric;
  const auto ip = asio::ip::make_address(address.host, not_numeric);
  if (!not_numeric) {
    connect_to(std::vector{tcp::endpoint(ip, address.port)});
  } else {
    resolver.async_resolve(
        address.host, std::to_string(address.port),
        [self = shared_from_this(), connect_to](const error_code& error, const auto& endpoints) {
          if (error) self->close_with(connection_error(error));
          if (self->is_open()) connect_to(endpoints);
        });
  }

  if (!co_await progress_.wait_until(deadline)) {
    close_with({ErrorKind::unreachable, "connecting timed out"});
  }
  if (failure_) co_return std::unexpected(*failure_);
  configure();
  if (tls) {
    tls_ = std::make_unique<TlsSession>(tls, socket_->native_handle(), address.host);
    co_await shake_hands(deadline);
  }
  if (failure_) co_return std::unexpected(*failure_);
  co_return {};
}

Task<> Stream::shake_hands(TimePoint deadline) {
  while (!failure_) {
    const TlsSession::Step step = tls_->shake_hands();
    if (!step.failure.empty()) close_with({ErrorKind::unreachable, step.failure});
    if (step.wait == Wait::none) co_return;
    notify_when(step.wait);
    if (!co_await progress_.wait_until(deadline))
      close_with({ErrorKind::unreachable, "the TLS handshake timed out"});
  }
}

void Stream::notify_when(Wait wait) {
  socket_->async_wait(wait_type(wait),
                      [self = shared_from_this()](const error_code&) { self->progress_.notify(); });
}

void Stream::adopt(int descriptor, bool ipv6, const TlsContext& tls) {
  socket_->assign(ipv6 ? tcp::v6() : tcp::v4(), descriptor);
  configure();
  if (tls) tls_ = std::make_unique<TlsSession>(tls, descriptor, "");
}

void Stream::configure() {
  error_code ignored;  // A socket that is already broken says so on its first read.
  socket_->set_option(tcp::no_delay(true), ignored);
  socket_->non_blocking(true, ignored);
}

Task<Result<>> Stream::read_more(TimePoint deadline) {
  const std::size_t had = input().size();
  co_await EventLoop::EndOfRound();
  while (input().size() == had) {
    if (failure_) co_return std::unexpected(*failure_);
    start_read();
    if (!co_await progress_.wait_until(deadline)) co_return fail(ErrorKind::timeout, "timed out");
  }
  co_return {};
}

void Stream::start_read() {
  if (reading_ || failure_) return;
  // A watch reads on from a handler, where nobody could be told of a throw.
  const WaitForMemory wait;
  const bool was_filled = end_ == buffer_.size();
  std::shift_left(buffer_.data(), buffer_.data() + end_, static_cast<std::ptrdiff_t>(begin_));
  end_ -= std::exchange(begin_, 0);
  if (end_ == buffer_.size() || (was_filled && buffer_.size() < kBulkBufferBytes)) {
    buffer_.resize(buffer_.size() * 2);
  }

  reading_ = true;
  if (tls_) {
    const auto read = [self = shared_from_this()](auto&&...) { self->read_tls(); };
    return tls_->has_input() ? asio::post(current_executor(), read)
                             : socket_->async_wait(Socket::wait_read, read);
  }
  socket_->async_read_some(asio::buffer(buffer_.data() + end_, buffer_.size() - end_),
                           [self = shared_from_this()](const error_code& error, std::size_t bytes) {
                             self->reading_ = false;
                             self->ended_by_peer_ = error == asio::error::eof;
                             if (error) self->close_with(connection_error(error));
                             self->on_read(bytes);
                           });
}

void Stream::read_tls() {
  const TlsSession::Step step =
      failure_ ? TlsSession::Step{} : tls_->read(std::span(buffer_).subspan(end_));
  if (step.wait != Wait::none) {
    return socket_->async_wait(
        wait_type(step.wait), [self = shared_from_this()](const error_code&) { self->read_tls(); });
  }
  reading_ = false;
  ended_by_peer_ = step.ended;
  if (!step.failure.empty()) close_with({ErrorKind::unreachable, step.failure});
  on_read(step.bytes);
}

void Stream::shrink() {
  if (reading_ || !input().empty() || buffer_.size() == kInitialBufferBytes) return;
  buffer_ = std::vector<char>(kInitialBufferBytes);
  begin_ = end_ = 0;
}

void Stream::on_read(std::size_t bytes) {
  end_ += bytes;
  progress_.notify();
  if (!on_close_) return;
  // Bytes that come during a watch are a pipelined request. Past a bound they are dropped, since a
  // close shows only after them, and the connection then carries no further request.
  if (input().size() >= kBulkBufferBytes || dropped_bytes_ > 0) {
    dropped_bytes_ += input().size();
    consume(input().size());
    retire();
  }
  if (dropped_bytes_ > kMaxDroppedBytes) return close();
  start_read();
}

Task<Result<>> Stream::write(std::span<const std::string_view> parts, Duration stall_timeout) {
  Buffers unsent;
  for (const std::string_view part : parts) {
    if (!part.empty()) unsent.push_back(asio::buffer(part));
  }

  // Input wakes us too, and must not put the deadline off.
  std::optional<TimePoint> deadline;
  while (!unsent.empty()) {
    if (failure_) co_return std::unexpected(*failure_);
    error_code error;
    TlsSession::Step step =
        tls_ ? write_record(*tls_, unsent) : TlsSession::Step{socket_->write_some(unsent, error)};
    if (error == asio::error::would_block) step.wait = Wait::writable;
    std::size_t sent = step.bytes;
    if (sent > 0) deadline.reset();
    while (!unsent.empty() && sent >= unsent.front().size()) {
      sent -= unsent.front().size();
      unsent.erase(unsent.begin());
    }
    if (!unsent.empty()) unsent.front() += sent;

    if (step.wait != Wait::none) {
      notify_when(step.wait);
      if (!deadline) deadline = Clock::now() + stall_timeout;
      if (!co_await progress_.wait_until(*deadline)) {
        close_with({ErrorKind::timeout, "the peer stopped reading"});
      }
    } else if (error) {
      close_with(connection_error(error));
    } else if (!step.failure.empty()) {
      close_with({ErrorKind::unreachable, step.failure});
    }
  }
  co_return {};
}

void Stream::watch(std::function<void()> on_close) {
  if (on_close && (failure_ || is_interrupted_)) return on_close();
  on_close_ = std::move(on_close);
  if (on_close_) start_read();
}

void Stream::interrupt() {
  is_interrupted_ = true;
  if (on_close_) std::exchange(on_close_, {})();
}

bool Stream::has_unread_bytes() const {
  error_code ignored;
  return socket_->available(ignored) > 0;
}

void Stream::stop_sending() {
  if (tls_ && !failure_) tls_->say_goodbye();
  error_code ignored;
  socket_->shutdown(Socket::shutdown_send, ignored);
}

void Stream::close() {
  if (tls_ && !failure_) tls_->say_goodbye();
  close_with({ErrorKind::cancelled, "cancelled"});
}

// Only the first cause is kept.
void Stream::close_with(Error error) {
  if (failure_) return;
  const WaitForMemory wait;
  failure_ = std::move(error);
  error_code ignored;
  socket_->close(ignored);
  progress_.notify();
  if (on_close_) std::exchange(on_close_, {})();
}

}  // namespace baton::net
