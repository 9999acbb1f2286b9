#include "stream.h"

#include <algorithm>
#include <set>

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "baton/base/low_memory.h"
#include "baton/base/working_set.h"
#include "baton/net/thread_pool.h"

namespace baton::net {
namespace {

using Wait = TlsSession::Wait;

// Of each kind, so that one name that hangs leaves a thread for the others.
constexpr std::size_t kLookupThreads = 2;
constexpr auto kSlowLookup = std::chrono::seconds(1);
constexpr std::size_t kBulkBufferBytes = 65536;
constexpr std::size_t kBufferGrowth = 8;
constexpr std::size_t kMaxQueuedBytes = 16384;
constexpr std::size_t kMaxDroppedBytes = 64 << 20;

// For an errno, or for 0 at the end of the input.
Error connection_error(int number) {
  const WaitForMemory wait;
  // That is our own shortage, and says nothing of the peer.
  if (number == EMFILE || number == ENFILE)
    return {ErrorKind::unavailable, "the router is out of file descriptors"};
  return {ErrorKind::unreachable,
          number == 0 ? "the connection was closed" : std::generic_category().message(number)};
}

ssize_t send_plain(int socket, std::span<const std::string_view> parts) {
  if (parts.size() == 1) return send(socket, parts[0].data(), parts[0].size(), MSG_NOSIGNAL);
  std::array<iovec, 128> vectors;
  msghdr message{.msg_iov = vectors.data(), .msg_iovlen = std::min(parts.size(), vectors.size())};
  for (std::size_t at = 0; at < message.msg_iovlen; ++at)
    vectors[at] = {const_cast<char*>(parts[at].data()), parts[at].size()};
  return sendmsg(socket, &message, MSG_NOSIGNAL);
}

// Small parts share one record.
TlsSession::Step write_record(TlsSession& tls, std::span<const std::string_view> parts) {
  thread_local std::array<char, 16384> record;
  std::size_t size = 0;
  for (; !parts.empty() && size < record.size(); parts = parts.subspan(1))
    size += parts[0].copy(record.data() + size, record.size() - size);
  return tls.write(std::span(record).first(size));
}

}  // namespace

void Stream::open(Descriptor socket) {
  watch_.reset();
  socket_ = std::move(socket);
  has_hung_up_ = may_have_input_ = false;
  // A socket that is already broken says so on its first read.
  const int yes = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

void Stream::adopt(Descriptor accepted, const TlsContext& tls) {
  open(std::move(accepted));
  watch_.emplace(socket_.get(), static_cast<Watcher&>(*this));
  if (tls) tls_ = std::make_unique<TlsSession>(tls, socket_.get(), "");
}

Task<Result<>> Stream::connect(Address address, TimePoint deadline, TlsContext tls) {
  auto endpoints = find_endpoints(address, AI_NUMERICHOST);
  if (!endpoints) endpoints = co_await look_up(address, deadline);
  Result<> outcome;
  if (!endpoints) outcome = fail(ErrorKind::unreachable, "{}", endpoints.error().message);
  for (std::size_t next = 0; endpoints && next < endpoints->size() && !failure_; ++next) {
    // Each has a share of the time, since one may drop our packets where the next would answer.
    const TimePoint now = Clock::now();
    const auto left = static_cast<std::int64_t>(endpoints->size() - next);
    outcome = co_await connect_to((*endpoints)[next], now + (deadline - now) / left);
    if (outcome) break;
  }
  if (!outcome) close_with(std::move(outcome.error()));
  if (tls && !failure_) {
    tls_ = std::make_unique<TlsSession>(tls, socket_.get(), address.host);
    co_await shake_hands(deadline);
  }
  if (failure_) co_return std::unexpected(*failure_);
  co_return {};
}

// A lookup cannot be cancelled, so it is left to finish by itself if the deadline comes first.
Task<Result<std::vector<Endpoint>>> Stream::look_up(Address address, TimePoint deadline) {
  thread_local std::array<std::optional<ThreadPool>, 2> pools;
  // Those whose last lookup was slow, and would hold up the others again.
  thread_local std::set<std::string> slow_hosts;
  const Lookups kind = slow_hosts.contains(address.host) ? Lookups::background : lookups_;
  std::optional<ThreadPool>& pool = pools.at(std::to_underlying(kind));
  ThreadPool& lookups = pool ? *pool : pool.emplace("lookup", kLookupThreads);
  const auto answer = std::make_shared<std::optional<Result<std::vector<Endpoint>>>>();
  lookups.post([address, answer, stream = weak_from_this(), &home = EventLoop::current()] {
    if (stream.expired()) return;
    const WaitForMemory wait;
    const TimePoint start = Clock::now();
    auto found = find_endpoints(address, 0);
    const bool was_slow = Clock::now() - start > kSlowLookup;
    home.post([answer, stream, host = address.host, was_slow, found = std::move(found)]() mutable {
      slow_hosts.erase(host);
      if (was_slow) slow_hosts.insert(host);
      *answer = std::move(found);
      if (const auto alive = stream.lock()) alive->changed_.notify();
    });
  });
  while (!*answer && !failure_ && co_await changed_.wait_until(deadline)) {
  }
  co_return answer->value_or(fail(ErrorKind::unreachable, "connecting timed out"));
}

Task<Result<>> Stream::connect_to(Endpoint endpoint, TimePoint deadline) {
  Descriptor socket = endpoint.open_socket();
  if (!socket.is_open()) co_return std::unexpected(connection_error(errno));
  open(std::move(socket));
  // Each further call tells how the first has gone.
  while (!failure_) {
    const int error = ::connect(socket_.get(), endpoint.get(), endpoint.size) == 0 ? 0 : errno;
    if (!watch_) watch_.emplace(socket_.get(), static_cast<Watcher&>(*this));
    if (error == 0 || error == EISCONN) break;
    if (error != EINPROGRESS && error != EALREADY)
      co_return std::unexpected(connection_error(error));
    if (!co_await changed_.wait_until(deadline))
      co_return fail(ErrorKind::unreachable, "connecting timed out");
  }
  co_return {};
}

Task<> Stream::shake_hands(TimePoint deadline) {
  while (!failure_) {
    const TlsSession::Step step = tls_->shake_hands();
    if (!step.failure.empty()) close_with({ErrorKind::unreachable, step.failure});
    if (step.wait == Wait::none) co_return;
    if (!co_await changed_.wait_until(deadline))
      close_with({ErrorKind::unreachable, "the TLS handshake timed out"});
  }
}

void Stream::on_change(Poller::Change change) {
  // TLS may have to write in order to read, and the other way round.
  may_have_input_ = may_have_input_ || change.is_readable || tls_;
  has_hung_up_ = has_hung_up_ || change.has_hung_up;
  changed_.notify();
  if (!is_blocked_ && !on_close_) return read();
  // Its owner may let go of it on being told of a close.
  const auto self = shared_from_this();
  if (is_blocked_) send_queued();
  read();
}

Task<Result<>> Stream::read_more(TimePoint deadline) {
  const std::size_t had = input().size();
  while (input().size() == had) {
    if (failure_) co_return std::unexpected(*failure_);
    if (!co_await wait_for_input(deadline)) co_return fail(ErrorKind::timeout, "timed out");
  }
  co_return {};
}

Wakeup::Awaiter Stream::wait_for_input(TimePoint deadline) {
  start_read();
  return received_.wait_until(deadline);
}

void Stream::start_read() {
  if (wants_input_ || failure_) return;
  // A watch reads on from a handler, where nobody could be told of a throw.
  const WaitForMemory wait;
  const bool was_filled = end_ == buffer_.size();
  std::shift_left(buffer_.data(), buffer_.data() + end_, static_cast<std::ptrdiff_t>(begin_));
  end_ -= std::exchange(begin_, 0);
  if (was_filled && buffer_.size() < kBulkBufferBytes) {
    buffer_.resize(buffer_.size() * kBufferGrowth);
  } else if (end_ == buffer_.size()) {
    buffer_.resize(buffer_.size() * 2);
  }
  wants_input_ = true;
  // In the next round, so that a fast peer cannot keep the loop to itself.
  if (may_have_input_) EventLoop::current().post([self = shared_from_this()] { self->read(); });
}

void Stream::read() {
  if (!wants_input_) return;
  if (const auto bytes = receive(std::span(buffer_).subspan(end_))) on_read(*bytes);
}

std::size_t Stream::read_into(std::span<char> space) {
  return receive(space).value_or(0);
}

std::optional<std::size_t> Stream::receive(std::span<char> space) {
  if (!may_have_input_ || failure_) return std::nullopt;
  if (tls_) {
    const TlsSession::Step step = tls_->read(space);
    may_have_input_ = step.wait == Wait::none;
    if (!may_have_input_) return std::nullopt;
    ended_by_peer_ = step.ended;
    if (!step.failure.empty()) close_with({ErrorKind::unreachable, step.failure});
    return step.bytes;
  }
  const ssize_t bytes = recv(socket_.get(), space.data(), space.size(), 0);
  const int error = bytes < 0 ? errno : 0;
  // A read that leaves room has taken all there is, though not the end of the input.
  may_have_input_ = bytes > 0 && (has_hung_up_ || std::cmp_equal(bytes, space.size()));
  if (error == EAGAIN) return std::nullopt;
  ended_by_peer_ = bytes == 0;
  if (bytes <= 0) close_with(connection_error(error));
  return std::max<ssize_t>(bytes, 0);
}

void Stream::on_read(std::size_t bytes) {
  wants_input_ = false;
  end_ += bytes;
  received_.notify();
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

void Stream::shrink(std::size_t most_kept) {
  if (!input().empty() || buffer_.size() <= most_kept) return;
  buffer_ = std::vector<char>(kInitialBufferBytes);
  begin_ = end_ = 0;
}

Stream::Sent Stream::send(std::span<const std::string_view> parts) {
  if (tls_) {
    const TlsSession::Step step = write_record(*tls_, parts);
    if (!step.failure.empty()) close_with({ErrorKind::unreachable, step.failure});
    return {step.bytes, step.wait != Wait::none};
  }
  const ssize_t bytes = send_plain(socket_.get(), parts);
  if (bytes >= 0) return {static_cast<std::size_t>(bytes)};
  if (errno == EAGAIN) return {.would_block = true};
  close_with(connection_error(errno));
  return {};
}

bool Stream::try_to_queue(std::span<const std::string_view> parts) {
  std::size_t bytes = queued_.size();
  for (const std::string_view part : parts) bytes += part.size();
  if (is_blocked_ || failure_ || bytes > kMaxQueuedBytes) return false;
  queued_.reserve(bytes);
  if (queued_.empty())
    EventLoop::current().at_end_of_round([self = shared_from_this()] { self->send_queued(); });
  for (const std::string_view part : parts) queued_ += part;
  WorkingSet::note_bytes(queued_.data(), queued_.size());
  return true;
}

void Stream::send_queued() {
  is_blocked_ = false;
  while (!queued_.empty() && !is_blocked_ && !failure_) {
    const Sent sent = send(std::array<std::string_view, 1>{queued_});
    queued_.erase(0, sent.bytes);
    is_blocked_ = sent.would_block;
  }
}

Task<Result<>> Stream::write(std::span<const std::string_view> parts, Duration stall_timeout) {
  const std::string earlier = std::exchange(queued_, {});
  is_blocked_ = false;
  std::vector<std::string_view> all;
  all.reserve(parts.size() + 1);
  all.emplace_back(earlier);
  all.insert(all.end(), parts.begin(), parts.end());
  std::erase(all, "");

  // Input wakes us too, and must not put the deadline off.
  std::optional<TimePoint> deadline;
  for (std::span<std::string_view> unsent = all; !unsent.empty();) {
    if (failure_) co_return std::unexpected(*failure_);
    auto [bytes, would_block] = send(unsent);
    if (bytes > 0) deadline.reset();
    for (; !unsent.empty() && bytes >= unsent[0].size(); unsent = unsent.subspan(1))
      bytes -= unsent[0].size();
    if (!unsent.empty()) unsent[0].remove_prefix(bytes);
    if (!would_block) continue;
    if (!deadline) deadline = Clock::now() + stall_timeout;
    if (!co_await changed_.wait_until(*deadline))
      close_with({ErrorKind::timeout, "the peer stopped reading"});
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

std::size_t Stream::unread_bytes() const {
  int bytes = 0;
  return ioctl(socket_.get(), FIONREAD, &bytes) == 0 ? bytes : 0;
}

void Stream::delay_acks(bool delays) {
  const int is_quick = delays ? 0 : 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_QUICKACK, &is_quick, sizeof is_quick);
}

void Stream::stop_sending() {
  if (tls_ && !failure_) tls_->say_goodbye();
  shutdown(socket_.get(), SHUT_WR);
}

Descriptor Stream::release() {
  watch_.reset();
  return std::move(socket_);
}

void Stream::close() {
  if (tls_ && !failure_) tls_->say_goodbye();
  close_with({ErrorKind::cancelled, "cancelled"});
}

// Only the first cause is kept.
void Stream::close_with(Error error) {
  if (failure_) return;
  const WaitForMemory wait;
  failure_ = std::make_unique<Error>(std::move(error));
  watch_.reset();
  socket_ = Descriptor();
  received_.notify();
  changed_.notify();
  if (on_close_) std::exchange(on_close_, {})();
}

}  // namespace baton::net
