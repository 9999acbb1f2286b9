#pragma once

#include <span>

#include <sys/uio.h>

#include "messages.h"
#include "transfer_state.h"

namespace baton::kv {

// The connection itself broke, as opposed to the peer refusing or breaking the protocol.
struct ConnectionLost : TransferError {
  using TransferError::TransferError;
};

// A TCP connection that carries one transfer at a time, so that cancelling one never queues behind
// another's bytes. Its calls block, and throw a TransferError when the peer fails or is silent for
// too long, when the transfer that it serves ends, or on `stop`.
class Link {
 public:
  Link(Descriptor socket, const Signal& stop, Clock::duration timeout)
      : socket_(std::move(socket)), stop_(stop), timeout_(timeout) {}

  // Ties a link to a transfer for a scope.
  class Serving {
   public:
    Serving(Link& link, TransferState& transfer);
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;
    ~Serving();

   private:
    Link& link_;
  };

  void exchange_hellos();
  void send(const Message& message, std::vector<iovec> payload = {});
  Message receive();
  void receive_payload(std::vector<iovec> pieces);

  // The next message, which must be a T. A Refuse throws its reason.
  template <class T>
  T receive_as() {
    return expect_type<T>(receive());
  }

  template <class T>
  static T expect_type(Message message) {
    if (auto* wanted = std::get_if<T>(&message)) return std::move(*wanted);
    throw_unexpected(message);
  }

  // Waits until the transfer's state may have changed. The peer has nothing to say meanwhile,
  // unless it is giving up.
  void wait_for_change();

  // Tells the peer why we are about to close, if that can be done without waiting.
  void send_last_words(const Refuse& refuse) noexcept;

  // Whether an idle link has been closed or written to by its peer.
  bool is_spoiled() const;

 private:
  enum class Direction { in, out };

  [[noreturn]] static void throw_unexpected(const Message& message);

  void move_bytes(Direction direction, std::span<iovec> pieces);
  std::size_t move_some(Direction direction, std::span<iovec> pieces);
  // True if the socket is ready, and false if the transfer's state changed.
  bool wait(Direction direction, Clock::time_point deadline);

  Descriptor socket_;
  const Signal& stop_;
  Clock::duration timeout_;
  Signal changed_;
  TransferState* transfer_ = nullptr;
  bool mid_message_ = false;
};

}  // namespace baton::kv
