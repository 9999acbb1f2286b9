#include "transfer_state.h"

namespace baton::kv {

void TransferState::throw_if_ended() const {
  if (ended()) throw TransferError(error);
}

void TransferState::advance_to(Phase next) {
  if (ended()) return;
  phase = next;
  if (ended()) {
    // A failed room is remembered for minutes, and must not keep the pool's memory for as long.
    pool.reset();
    pages.reset();
  }
  wake_links();
  tell_owner();
}

void TransferState::fail(const std::string& reason) {
  if (ended()) return;
  error = reason;
  advance_to(Phase::failed);
}

void TransferState::wake_links() const {
  for (const Signal* link : links) link->raise();
}

void TransferState::tell_owner() {
  if (on_change) on_change();
  if (!released()) return;
  on_change = nullptr;
  unpinned.notify_all();
}

void fail_transfer(TransferState& state, const std::string& reason) {
  const std::scoped_lock lock(state.mutex);
  state.fail(reason);
}

Pin::Pin(TransferState& state) : state_(&state) {
  const std::scoped_lock lock(state.mutex);
  state.throw_if_ended();
  ++state.pins;
}

Pin::Pin(TransferState& state, std::nothrow_t) {
  const std::scoped_lock lock(state.mutex);
  if (state.ended()) return;
  ++state.pins;
  state_ = &state;
}

Pin::~Pin() {
  if (state_ == nullptr) return;
  const std::scoped_lock lock(state_->mutex);
  --state_->pins;
  if (state_->released()) state_->tell_owner();
}

}  // namespace baton::kv
