#include "wire/link.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include <poll.h>
#include <sys/socket.h>

#include "wire/secret.h"
#include "wire/socket.h"

namespace baton::kv {
namespace {

using std::chrono::milliseconds;

// A stranger gets little of our time and memory.
constexpr milliseconds kMaxHandshakeTime = std::chrono::seconds(10);
constexpr std::size_t kMaxHandshakeMessageBytes = 256;
constexpr std::size_t kNonceBytes = 32;

constexpr const char* kStopping = "the worker is stopping";
constexpr const char* kWrongSecret = "prefill and decode have different transfer secrets";

}  // namespace

Link::Link(Descriptor socket, Side side, const Options& options, const Signal& stop)
    : socket_(std::move(socket)),
      stop_(stop),
      timeout_(std::min(options.timeout, kMaxHandshakeTime)),
      handshake_deadline_(next_deadline()) {
  if (shake_hands(side, options)) start_tls(side);
  handshake_deadline_.reset();
  timeout_ = options.timeout;
}

// Both nonces go into each proof, so none can be replayed, and the side's name keeps one from
// being reflected. The receiver goes first: a stranger who connects gets nothing to guess against.
// The request for TLS is signed too, so nobody in between can take it out.
bool Link::shake_hands(Side side, const Options& options) {
  const Hello ours{.nonce = random_bytes(kNonceBytes)};
  send(ours);
  const auto theirs = expect_type<Hello>(receive());
  if (theirs.protocol != ours.protocol || theirs.version != ours.version) {
    throw TransferError("the peer speaks version " + std::to_string(theirs.version) +
                        " of the transfer protocol, and we speak " + std::to_string(ours.version));
  }
  if (theirs.nonce.size() != kNonceBytes) throw TransferError("the peer sent no proper nonce");

  const bool sends = side == Side::sender;
  key_ = sign(options.secret, sends ? ours.nonce + theirs.nonce : theirs.nonce + ours.nonce);
  const auto prove = [this](bool for_sender, bool wants_tls) {
    const std::string who = for_sender ? "sender" : "receiver";
    return Proof{derive_key(wants_tls ? who + " with TLS" : who), wants_tls};
  };
  if (!sends) send(prove(sends, options.tls));
  const auto proof = expect_type<Proof>(receive());
  if (!same_signature(proof.signature, prove(!sends, proof.wants_tls).signature)) {
    send_refusal(0, kWrongSecret);
    throw TransferError(kWrongSecret);
  }
  if (sends) send(prove(sends, options.tls));
  return options.tls || proof.wants_tls;
}

void Link::start_tls(Side side) {
  Tls& tls = tls_.emplace(socket_.get(), side == Side::receiver, derive_key("TLS"));
  while (!tls.shake_hands()) {
    wait(tls.waits_to_write() ? Direction::out : Direction::in, *handshake_deadline_);
  }
}

std::string Link::local_host() const {
  return host_bytes(local_address(socket_));
}

std::string Link::derive_key(const std::string& purpose) const {
  return sign(key_, purpose);
}

void Link::keep(const std::shared_ptr<const void>& resource, Clock::duration life) {
  kept_[resource] = Clock::now() + life;
  drop_unused(Clock::now());
}

std::vector<std::shared_ptr<const void>> Link::drop_unused(Clock::time_point now) {
  std::vector<std::shared_ptr<const void>> dropped;
  for (const auto& [resource, end] : kept_) {
    if (now > end) dropped.push_back(resource);
  }
  for (const auto& resource : dropped) kept_.erase(resource);
  return dropped;
}

Link::Serving::Serving(Link& link, TransferState* transfer)
    : link_(link), previous_(link.transfer_) {
  link_.serve(transfer);
}

Link::Serving::~Serving() {
  link_.serve(previous_);
}

void Link::serve(TransferState* transfer) {
  if (transfer_ != nullptr) {
    const std::scoped_lock lock(transfer_->mutex);
    std::erase(transfer_->links, &changed_);
  }
  transfer_ = transfer;
  if (transfer_ != nullptr) {
    const std::scoped_lock lock(transfer_->mutex);
    transfer_->links.push_back(&changed_);
  }
}

void Link::send(const Message& message, std::uint64_t payload_bytes) {
  std::string bytes = encode(message);
  owed_bytes_ = bytes.size() + payload_bytes;
  std::array<iovec, 1> piece{{{bytes.data(), bytes.size()}}};
  send_bytes(piece);
}

Message Link::receive() {
  std::uint32_t length = 0;
  std::array<iovec, 1> piece{{{&length, sizeof length}}};
  receive_bytes(piece);
  if (length == 0 ||
      length > (handshake_deadline_ ? kMaxHandshakeMessageBytes : kMaxMessageBytes)) {
    throw TransferError("the peer does not speak baton's transfer protocol");
  }
  std::string bytes(length, '\0');
  piece = {{{bytes.data(), bytes.size()}}};
  receive_bytes(piece);
  return decode(bytes);
}

void Link::send_bytes(std::span<iovec> pieces) {
  try {
    move_bytes(Direction::out, pieces);
  } catch (const ConnectionLost& lost) {
    throw_peer_refusal(lost);
  }
}

void Link::receive_bytes(std::span<iovec> pieces) {
  move_bytes(Direction::in, pieces);
}

void Link::check_alive(Clock::time_point deadline) {
  std::array<pollfd, 2> watched{{{socket_.get(), POLLRDHUP, 0}, {stop_.descriptor(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), 0);
  if (watched[1].revents != 0) throw TransferError(kStopping);
  if (watched[0].revents != 0) throw_peer_refusal(ConnectionLost("the peer closed the connection"));
  check_deadline(deadline);
}

bool Link::has_message(Clock::time_point deadline, milliseconds pause, int other) {
  if (transfer_ != nullptr) const Pin still_running(*transfer_);
  return wait(Direction::in, deadline, pause, other);
}

void Link::send_refusal(std::uint64_t room, const std::string& reason) noexcept {
  if (mid_message_) return;
  try {
    const std::string bytes = encode(Refuse{room, reason.substr(0, kMaxReasonBytes)});
    if (tls_) {
      tls_->write(bytes.data(), bytes.size());
    } else {
      ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  } catch (const std::exception&) {
    return;  // The peer then learns only that the link has closed.
  }
}

void Link::hang_up(const std::string& reason) noexcept {
  send_refusal(0, reason);
  shutdown(socket_.get(), SHUT_WR);
}

bool Link::is_spoiled() const {
  pollfd watched{socket_.get(), POLLIN, 0};
  return poll(&watched, 1, 0) != 0;
}

void Link::throw_unexpected(const Message& message) {
  if (const auto* refuse = std::get_if<Refuse>(&message)) throw PeerGaveUp(*refuse);
  throw TransferError("the peer sent a message out of turn");
}

// A peer that has hung up may have said why. Reading cannot block, since the connection is gone.
void Link::throw_peer_refusal(const ConnectionLost& lost) {
  try {
    while (true) {
      const Message message = receive();
      if (std::holds_alternative<Refuse>(message)) throw_unexpected(message);
    }
  } catch (const ConnectionLost&) {
    throw lost;
  }
}

void Link::move_bytes(Direction direction, std::span<iovec> pieces) {
  Clock::time_point deadline = handshake_deadline_.value_or(next_deadline());
  while (!pieces.empty()) {
    std::size_t moved =
        move_some(direction, pieces.first(std::min<std::size_t>(pieces.size(), IOV_MAX)));
    if (moved == 0) {
      wait(direction, deadline);
      continue;
    }
    deadline = handshake_deadline_.value_or(next_deadline());
    if (direction == Direction::out) {
      owed_bytes_ -= moved;
      mid_message_ = owed_bytes_ > 0;
    }
    for (; !pieces.empty() && moved >= pieces.front().iov_len; pieces = pieces.subspan(1)) {
      moved -= pieces.front().iov_len;
    }
    if (moved > 0) {
      iovec& cut = pieces.front();
      cut = {static_cast<std::byte*>(cut.iov_base) + moved, cut.iov_len - moved};
    }
  }
}

// Messages take the pin too. That is why no Seal leaves once the transfer has ended.
std::size_t Link::move_some(Direction direction, std::span<iovec> pieces) {
  std::optional<Pin> pin;
  if (transfer_ != nullptr) pin.emplace(*transfer_);
  if (tls_) {
    const auto [bytes, count] = pieces.front();
    return direction == Direction::in ? tls_->read(bytes, count) : tls_->write(bytes, count);
  }
  msghdr call{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t moved = direction == Direction::in ? recvmsg(socket_.get(), &call, 0)
                                                   : sendmsg(socket_.get(), &call, MSG_NOSIGNAL);
  if (moved > 0) return moved;
  if (moved == 0) throw ConnectionLost("the peer closed the connection");
  if (errno == EAGAIN || errno == EINTR) return 0;
  if (errno == EFAULT) throw_system_error("the pool is not in this process's host memory");
  throw ConnectionLost("cannot reach the peer: " + std::generic_category().message(errno));
}

bool Link::wait(Direction direction, Clock::time_point deadline, milliseconds pause, int other) {
  check_deadline(deadline);
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
  const short ready = direction == Direction::in ? POLLIN : POLLOUT;
  std::array<pollfd, 4> watched{{{socket_.get(), ready, 0},
                                 {changed_.descriptor(), POLLIN, 0},
                                 {stop_.descriptor(), POLLIN, 0},
                                 {other, POLLIN, 0}}};
  poll(watched.data(), watched.size(),
       static_cast<int>(std::clamp<std::int64_t>(left, 0, pause.count())));
  if (watched[2].revents != 0) throw TransferError(kStopping);
  if (watched[1].revents != 0) changed_.clear();
  return watched[0].revents != 0;
}

void Link::check_deadline(Clock::time_point deadline) const {
  if (Clock::now() < deadline) return;
  throw TransferError("the peer was silent for " + std::to_string(timeout_.count()) + " ms");
}

}  // namespace baton::kv
