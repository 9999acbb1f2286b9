#pragma once

#include <mutex>
#include <optional>

#include "socket.h"

namespace baton::kv {

// What a transfer's handle and its link's thread share, all under `mutex`.
//
// The link reads or writes pages only while it holds the mutex and the transfer has not ended.
// That is why ending a transfer is enough to make its pages safe to use again.
struct TransferState {
  std::mutex mutex;
  Phase phase = Phase::waiting;
  std::string error;
  OnChange on_change;
  const Signal* link_signal = nullptr;  // while a link serves it

  const Pool* pool = nullptr;  // on the sender, null until the transfer is offered
  Manifest manifest;
  std::vector<PageId> pages;
  std::optional<std::string> metadata;

  // The sender's.
  std::size_t ready_tokens = 0;
  bool claimed = false;  // by a receiver
  Clock::time_point claim_deadline = Clock::time_point::max();

  // The caller of these holds the mutex. The first ending stands.
  bool ended() const { return phase == Phase::succeeded || phase == Phase::failed; }
  void advance_to(Phase next);
  void fail(const std::string& reason);
  void wake_link() const;
};

// Takes the mutex.
void fail_transfer(TransferState& state, const std::string& reason);

}  // namespace baton::kv
