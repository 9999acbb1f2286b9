#pragma once

#include <map>

#include <sys/uio.h>

#include "polling.h"
#include "transfer_state.h"
#include "wire/messages.h"
#include "wire/tls.h"

namespace baton::kv {

struct PeerGaveUp : TransferError {
  explicit PeerGaveUp(const Refuse& refuse)
      : TransferError("the peer gave up: " + refuse.reason.substr(0, kMaxReasonBytes)),
        room(refuse.room) {}

  std::uint64_t room;
};

// A TCP connection between peers that have proved the secret to each other. It carries one
// transfer at a time, so that cancelling one never queues behind another's bytes. Its calls block,
// and throw a TransferError when the peer fails or is silent for too long, when the transfer that
// it serves ends, or on `stop`.
class Link {
 public:
  enum class Side { sender, receiver };

  // Shakes hands.
  Link(Descriptor socket, Side side, const Options& options, const Signal& stop);

  // Ties a link to a transfer for a scope. Null unties it, for steps that must not be cut short.
  class Serving {
   public:
    Serving(Link& link, TransferState* transfer);
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;
    ~Serving();

   private:
    Link& link_;
    TransferState* previous_;
  };

  // Shortens each wait for the peer, for a scope.
  class TimeLimit {
   public:
    TimeLimit(Link& link, std::chrono::milliseconds limit)
        : link_(link), previous_(std::exchange(link.timeout_, std::min(link.timeout_, limit))) {}
    TimeLimit(const TimeLimit&) = delete;
    TimeLimit& operator=(const TimeLimit&) = delete;
    ~TimeLimit() { link_.timeout_ = previous_; }

   private:
    Link& link_;
    std::chrono::milliseconds previous_;
  };

  // `payload_bytes` must then follow, through `send_bytes`.
  void send(const Message& message, std::uint64_t payload_bytes = 0);
  Message receive();
  // These use up `pieces`, which may be the served transfer's pages.
  void send_bytes(std::span<iovec> pieces);
  void receive_bytes(std::span<iovec> pieces);

  // The next message, which must be a T of the attempt `id`. A Refuse throws its reason.
  template <class T>
  T receive_as(AttemptId id) {
    return expect_type<T>(receive(), id);
  }

  template <class T>
  static T expect_type(Message message, AttemptId id) {
    T wanted = expect_type<T>(std::move(message));
    if (wanted.id != id) throw TransferError("the peer spoke of another transfer");
    return wanted;
  }

  template <class T>
  static T expect_type(Message message) {
    if (auto* wanted = std::get_if<T>(&message)) return std::move(*wanted);
    throw_unexpected(message);
  }

  // Waits until `condition` holds, and returns with the served transfer locked and still running.
  // The peer has nothing to say meanwhile, unless it is giving up.
  template <class Condition>
  std::unique_lock<std::mutex> wait_until(Condition condition,
                                          Clock::time_point deadline = Clock::time_point::max()) {
    while (true) {
      std::unique_lock lock(transfer_->mutex);
      transfer_->throw_if_ended();
      if (condition()) return lock;
      lock.unlock();
      if (wait(Direction::in, deadline)) throw_unexpected(receive());
    }
  }

  // For those who wait for something else. Throws if the peer has hung up, or past `deadline`.
  void check_alive(Clock::time_point deadline);
  // Does that, with the link's timeout.
  Watch watch() {
    return [this](Clock::time_point since) { check_alive(since + timeout_); };
  }
  // For those who have other work meanwhile. Returns whether a message has begun to arrive, after
  // `pause` or once the descriptor `other` is readable. Throws as `receive` does.
  bool has_message(Clock::time_point deadline, std::chrono::milliseconds pause, int other);
  std::chrono::milliseconds timeout() const { return timeout_; }
  Clock::time_point next_deadline() const { return Clock::now() + timeout_; }

  // Tells the peer why we are about to close, if that can be done without waiting.
  void send_refusal(std::uint64_t room, const std::string& reason) noexcept;
  // The same, and the peer sees the link close, though it can still answer.
  void hang_up(const std::string& reason) noexcept;

  bool is_encrypted() const { return tls_.has_value(); }
  // The bytes of our IP address on this link.
  std::string local_host() const;

  // Whether an idle link has been closed or written to by its peer.
  bool is_spoiled() const;

  // Bytes that both sides can work out and nobody else can.
  std::string derive_key(const std::string& purpose) const;
  // Mapping the peer's memory or connecting to its endpoint is slow. So the result stays until the
  // link ends, or has not used it for `life`. The peer may have freed its memory by then.
  void keep(const std::shared_ptr<const void>& resource,
            Clock::duration life = std::chrono::minutes(5));
  // Returns what it drops, since freeing that may be slow.
  std::vector<std::shared_ptr<const void>> drop_unused(Clock::time_point now);

 private:
  enum class Direction { in, out };

  [[noreturn]] static void throw_unexpected(const Message& message);
  [[noreturn]] void throw_peer_refusal(const ConnectionLost& lost);

  // Returns whether either side wants TLS.
  bool shake_hands(Side side, const Options& options);
  void start_tls(Side side);
  void serve(TransferState* transfer);
  void move_bytes(Direction direction, std::span<iovec> pieces);
  std::size_t move_some(Direction direction, std::span<iovec> pieces);
  // Whether the socket is ready. It also ends when the transfer's state changes, or time is up.
  bool wait(Direction direction, Clock::time_point deadline,
            std::chrono::milliseconds pause = std::chrono::hours(1), int other = -1);
  void check_deadline(Clock::time_point deadline) const;

  Descriptor socket_;
  const Signal& stop_;
  std::chrono::milliseconds timeout_;
  std::optional<Clock::time_point> handshake_deadline_;  // until the peer has proved itself
  std::string key_;
  std::optional<Tls> tls_;
  Signal changed_;
  TransferState* transfer_ = nullptr;
  std::uint64_t owed_bytes_ = 0;  // until the peer expects a new message
  bool mid_message_ = false;
  std::map<std::shared_ptr<const void>, Clock::time_point> kept_;  // with when it goes
};

}  // namespace baton::kv
