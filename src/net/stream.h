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

#include "poller.h"
#include "tls_session.h"

namespace baton::net {

// A TCP or TLS connection with buffered input, for use on the loop that made it. Any failure but a
// read's deadline closes it. It is always held by a shared_ptr.
class Stream final : public std::enable_shared_from_this<Stream>, Poller::Watcher {
 public:
  // Which of its loop's two pools looks up a host's name. A peer that is tried again and again is
  // in the background, so that a name which never resolves delays no other connection.
  enum class Lookups { urgent, background };

  explicit Stream(Lookups lookups = Lookups::urgent) : lookups_(lookups) {}

  Task<Result<>> connect(Address address, TimePoint deadline, TlsContext tls = {});
  void adopt(Descriptor accepted, const TlsContext& tls);

  // What has been received and not yet consumed.
  std::string_view input() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void consume(std::size_t bytes) { begin_ += bytes; }
  // Waits until `input` has grown.
  Task<Result<>> read_more(TimePoint deadline);
  // The same with no task of its own. It may also end for no reason, or on a `failure`.
  Wakeup::Awaiter wait_for_input(TimePoint deadline);
  // Reads what has arrived past `input`, which is empty, and returns how much that was.
  std::size_t read_into(std::span<char> space);
  // Gives back the memory that a large input took.
  void shrink(std::size_t most_kept = kInitialBufferBytes);

  // Sends these after what was queued. Fails if the peer takes no byte for `stall_timeout`.
  Task<Result<>> write(std::span<const std::string_view> parts, Duration stall_timeout);
  // Takes a copy, to be sent at the end of the loop's round. It declines if that would be large, or
  // if the peer has not taken earlier bytes. Not for use during a `write`.
  bool try_to_queue(std::span<const std::string_view> parts);

  // A peer's close shows only to a reader, so this keeps a read pending. An empty callback ends
  // the watch.
  void watch(std::function<void()> on_close);

  // Calls back as if the peer had closed, now and for any later watch, but can still be written to.
  void interrupt();
  // Its next response is to be its last.
  void retire() { is_retiring_ = true; }
  bool is_retiring() const { return is_retiring_; }

  // How many the kernel holds for us.
  std::size_t unread_bytes() const;
  // Some input was left out, so what follows cannot be parsed.
  bool has_dropped_input() const { return dropped_bytes_ > 0; }
  bool is_open() const { return !failure_; }
  const Error* failure() const { return failure_.get(); }
  bool ended_by_peer() const { return ended_by_peer_; }
  void delay_acks(bool delays);
  void stop_sending();
  // Hands over a plain connection that has not been read from.
  Descriptor release();
  void close();

 private:
  // The buffer starts small, for the sake of many idle streams, and grows when reads fill it.
  static constexpr std::size_t kInitialBufferBytes = 1024;

  struct Sent {
    std::size_t bytes = 0;
    bool would_block = false;
  };

  void on_change(Poller::Change change) override;
  void open(Descriptor socket);
  Task<Result<std::vector<Endpoint>>> look_up(Address address, TimePoint deadline);
  Task<Result<>> connect_to(Endpoint endpoint, TimePoint deadline);
  Task<> shake_hands(TimePoint deadline);
  void start_read();
  void read();
  // Nothing if no byte has come, and the connection lasts.
  std::optional<std::size_t> receive(std::span<char> space);
  void on_read(std::size_t bytes);
  Sent send(std::span<const std::string_view> parts);
  void send_queued();
  void close_with(Error error);

  // What each token touches comes first.
  Descriptor socket_;
  bool wants_input_ = false;
  bool may_have_input_ = false;
  bool has_hung_up_ = false;
  bool is_blocked_ = false;  // by the peer, with bytes in `queued_`
  std::unique_ptr<TlsSession> tls_;
  std::unique_ptr<Error> failure_;
  std::vector<char> buffer_ = std::vector<char>(kInitialBufferBytes);
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::string queued_;
  Wakeup received_;
  std::function<void()> on_close_;

  Wakeup changed_;  // while connecting or writing
  std::optional<Poller::Watch> watch_;
  std::size_t dropped_bytes_ = 0;
  Lookups lookups_;
  bool ended_by_peer_ = false;
  bool is_interrupted_ = false;
  bool is_retiring_ = false;
};

}  // namespace baton::net
