#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "baton/net/address.h"
#include "baton/net/task.h"
#include "baton/net/wakeup.h"

#include "tls_session.h"

namespace baton::net {

// A TCP or TLS connection with buffered input, for use on the loop that made it. Any failure but a
// read's deadline closes it.
// Pending operations keep it alive, so its user closes it when done.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  Stream();
  ~Stream();

  Task<Result<>> connect(Address address, TimePoint deadline, TlsContext tls = {});
  // Takes over an accepted socket.
  void adopt(int descriptor, bool ipv6, const TlsContext& tls);

  // What has been received and not yet consumed.
  std::string_view input() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void consume(std::size_t bytes) { begin_ += bytes; }
  // Waits until `input` has grown.
  Task<Result<>> read_more(TimePoint deadline);
  // Gives back the memory that a large input took.
  void shrink();

  // Fails if the peer takes no byte for as long as `stall_timeout`.
  Task<Result<>> write(std::span<const std::string_view> parts, Duration stall_timeout);

  // A peer's close shows only to a reader, so this keeps a read pending. An empty callback ends
  // the watch.
  void watch(std::function<void()> on_close);

  // Calls back as if the peer had closed, now and for any later watch, but can still be written to.
  void interrupt();
  // Its next response is to be its last.
  void retire() { is_retiring_ = true; }
  bool is_retiring() const { return is_retiring_; }

  // Whether the kernel holds bytes that we have not read.
  bool has_unread_bytes() const;
  // Some input was left out, so what follows cannot be parsed.
  bool has_dropped_input() const { return dropped_bytes_ > 0; }
  bool is_open() const { return !failure_; }
  bool ended_by_peer() const { return ended_by_peer_; }
  void stop_sending();
  void close();

 private:
  struct Socket;

  void configure();
  void start_read();
  void read_tls();
  void on_read(std::size_t bytes);
  Task<> shake_hands(TimePoint deadline);
  void notify_when(TlsSession::Wait wait);
  void close_with(Error error);

  std::unique_ptr<Socket> socket_;
  std::unique_ptr<TlsSession> tls_;
  std::optional<Error> failure_;
  bool ended_by_peer_ = false;
  bool is_interrupted_ = false;
  bool is_retiring_ = false;

  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t dropped_bytes_ = 0;
  bool reading_ = false;
  std::function<void()> on_close_;
  Wakeup progress_;
};

}  // namespace baton::net
