#pragma once

#include <condition_variable>
#include <mutex>

#include "baton/transfer/transfer.h"

#include "descriptor.h"

namespace baton::kv {

// What a transfer's handle and its links' threads share, all under `mutex`.
struct TransferState {
  std::mutex mutex;
  Phase phase = Phase::waiting;
  std::string error;
  const char* transport = "";
  std::string passed_over;
  std::optional<std::string> metadata;
  OnChange on_change;
  std::vector<const Signal*> links;  // that serve it

  std::size_t pins = 0;
  std::condition_variable unpinned;

  // The sender's, from the offer until the transfer ends.
  std::optional<Pool> pool;
  Manifest manifest;
  std::shared_ptr<const std::vector<PageId>> pages;
  std::uint64_t ready_tokens = 0;
  // More tokens are ready in the first layers.
  std::uint64_t early_tokens = 0;
  std::uint64_t early_layers = 0;

  // The caller of these holds the mutex. The first ending stands.
  bool ended() const { return phase == Phase::succeeded || phase == Phase::failed; }
  bool released() const { return ended() && pins == 0; }
  void throw_if_ended() const;
  void advance_to(Phase next);
  void fail(const std::string& reason);
  void wake_links() const;
  void tell_owner();
};

// Takes the mutex.
void fail_transfer(TransferState& state, const std::string& reason);

// A transfer's pages are read or written only under a pin, and none is given once it has ended. So
// they are safe to use again as soon as it has ended and its last pin is gone. Whoever holds one
// while waiting for the peer stops waiting within a second of the transfer's end.
class Pin {
 public:
  // Throws the transfer's error if it has ended.
  explicit Pin(TransferState& state);
  // Is false if it has ended.
  Pin(TransferState& state, std::nothrow_t);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

  explicit operator bool() const { return state_ != nullptr; }

 private:
  TransferState* state_ = nullptr;
};

}  // namespace baton::kv
