#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "baton/transfer/pool.h"

namespace baton::kv {

struct TransferState;

enum class Phase {
  waiting,  // for the other side
  matched,  // on the sender: the receiver has reserved its pages, and the manifests agree
  succeeded,
  failed,
};

// Called when the phase has changed, from any thread. It must not call into this library.
using OnChange = std::function<void()>;

// One side's handle on one transfer. Destroying it cancels the transfer, and once the destructor
// has returned the library never touches the pages or calls back again.
class Transfer {
 public:
  explicit Transfer(std::shared_ptr<TransferState> state) : state_(std::move(state)) {}
  Transfer(Transfer&&) noexcept = default;
  ~Transfer();

  Phase phase() const;
  // After failure, the cause.
  std::string error() const;

  // For the sender, in this order: where the prompt's cache will be, how much of it is final (as
  // often as it grows), and what the receiver is told along with the last of it.
  void set_pages(std::vector<PageId> pages);
  void mark_ready(std::size_t tokens);
  void seal(std::string metadata);

  // For the receiver, after success.
  std::string metadata() const;

 private:
  std::shared_ptr<TransferState> state_;
};

struct Peer {
  std::string host;
  std::uint16_t port = 0;

  auto operator<=>(const Peer&) const = default;
};

// The prefill side of a worker, for all of its ranks. A pool must outlive its transfers.
class Sender {
 public:
  // Throws std::runtime_error if it cannot listen. Port 0 takes a free port. `timeout` bounds each
  // wait for a receiver.
  Sender(const Peer& address, std::chrono::milliseconds timeout);
  ~Sender();

  std::uint16_t port() const;

  Transfer offer(const Pool& pool, const Manifest& manifest, OnChange on_change);
  // Tells the room's receiver, now or when it comes, that nothing will be sent.
  void refuse(std::uint64_t room, const std::string& reason);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The decode side of a worker, for all of its ranks.
class Receiver {
 public:
  // `timeout` bounds each wait for a sender.
  explicit Receiver(std::chrono::milliseconds timeout);
  ~Receiver();

  // `pages` are reserved for the tokens from the manifest's `first_token` on.
  Transfer expect(const Peer& sender, const Pool& pool, const Manifest& manifest,
                  std::vector<PageId> pages, OnChange on_change);
  // Tells the room's sender not to wait.
  void refuse(const Peer& sender, std::uint64_t room, const std::string& reason);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::kv
