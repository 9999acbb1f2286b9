#include "link.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include <poll.h>
#include <sys/socket.h>

namespace baton::kv {

Link::Serving::Serving(Link& link, TransferState& transfer) : link_(link) {
  const std::scoped_lock lock(transfer.mutex);
  transfer.link_signal = &link.changed_;
  link.transfer_ = &transfer;
}

Link::Serving::~Serving() {
  const std::scoped_lock lock(link_.transfer_->mutex);
  std::exchange(link_.transfer_, nullptr)->link_signal = nullptr;
}

void Link::exchange_hellos() {
  const Hello ours;
  send(ours);
  const auto theirs = receive_as<Hello>();
  if (theirs.protocol != ours.protocol || theirs.version != ours.version) {
    throw TransferError("the peer speaks version " + std::to_string(theirs.version) +
                        " of the transfer protocol, and we speak " + std::to_string(ours.version));
  }
}

void Link::send(const Message& message, std::vector<iovec> payload) {
  std::string bytes = encode(message);
  payload.insert(payload.begin(), {bytes.data(), bytes.size()});
  move_bytes(Direction::out, payload);
  mid_message_ = false;
}

Message Link::receive() {
  std::uint32_t length = 0;
  receive_payload({{&length, sizeof length}});
  if (length == 0 || length > kMaxMessageBytes) {
    throw TransferError("the peer does not speak baton's transfer protocol");
  }
  std::string bytes(length, '\0');
  receive_payload({{bytes.data(), bytes.size()}});
  return decode(bytes);
}

void Link::receive_payload(std::vector<iovec> pieces) {
  move_bytes(Direction::in, pieces);
}

void Link::wait_for_change() {
  if (wait(Direction::in, Clock::time_point::max())) throw_unexpected(receive());
}

void Link::send_last_words(const Refuse& refuse) noexcept {
  if (mid_message_) return;
  const std::string bytes = encode(refuse);
  ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool Link::is_spoiled() const {
  pollfd watched{socket_.get(), POLLIN, 0};
  return poll(&watched, 1, 0) != 0;
}

void Link::throw_unexpected(const Message& message) {
  if (const auto* refuse = std::get_if<Refuse>(&message)) {
    throw TransferError("the peer gave up: " + refuse->reason);
  }
  throw TransferError("the peer sent a message out of turn");
}

void Link::move_bytes(Direction direction, std::span<iovec> pieces) {
  Clock::time_point deadline = Clock::now() + timeout_;
  while (!pieces.empty()) {
    std::size_t moved =
        move_some(direction, pieces.first(std::min<std::size_t>(pieces.size(), IOV_MAX)));
    if (moved == 0) {
      wait(direction, deadline);
      continue;
    }
    deadline = Clock::now() + timeout_;
    if (direction == Direction::out) mid_message_ = true;
    for (; !pieces.empty() && moved >= pieces.front().iov_len; pieces = pieces.subspan(1)) {
      moved -= pieces.front().iov_len;
    }
    if (moved > 0) {
      iovec& cut = pieces.front();
      cut = {static_cast<std::byte*>(cut.iov_base) + moved, cut.iov_len - moved};
    }
  }
}

// The only place where pages are read or written.
std::size_t Link::move_some(Direction direction, std::span<iovec> pieces) {
  std::unique_lock<std::mutex> pin;
  if (transfer_ != nullptr) {
    pin = std::unique_lock(transfer_->mutex);
    if (transfer_->ended()) throw TransferError(transfer_->error);
  }
  msghdr call{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t moved = direction == Direction::in ? recvmsg(socket_.get(), &call, 0)
                                                   : sendmsg(socket_.get(), &call, MSG_NOSIGNAL);
  if (moved > 0) return moved;
  if (moved == 0) throw ConnectionLost("the peer closed the connection");
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw ConnectionLost("cannot reach the peer: " + std::generic_category().message(errno));
}

bool Link::wait(Direction direction, Clock::time_point deadline) {
  using std::chrono::milliseconds;
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
  if (left <= 0) {
    throw TransferError("the peer was silent for " +
                        std::to_string(std::chrono::ceil<milliseconds>(timeout_).count()) + " ms");
  }
  const short ready = direction == Direction::in ? POLLIN : POLLOUT;
  std::array<pollfd, 3> watched{{{socket_.get(), ready, 0},
                                 {changed_.descriptor(), POLLIN, 0},
                                 {stop_.descriptor(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(std::min<std::int64_t>(left, INT_MAX)));
  if (watched[2].revents != 0) throw TransferError("the worker is stopping");
  if (watched[1].revents != 0) changed_.clear();
  return watched[0].revents != 0;
}

}  // namespace baton::kv
