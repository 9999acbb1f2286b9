#include "plan.h"
#include "transfer_state.h"

namespace baton::kv {

void TransferState::advance_to(Phase next) {
  if (ended()) return;
  phase = next;
  if (on_change) on_change();
  if (ended()) on_change = nullptr;
}

void TransferState::fail(const std::string& reason) {
  if (ended()) return;
  error = reason;
  advance_to(Phase::failed);
  wake_link();
}

void TransferState::wake_link() const {
  if (link_signal != nullptr) link_signal->raise();
}

void fail_transfer(TransferState& state, const std::string& reason) {
  const std::scoped_lock lock(state.mutex);
  state.fail(reason);
}

Transfer::~Transfer() {
  if (state_) fail_transfer(*state_, "the request was cancelled");
}

Phase Transfer::phase() const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->claimed && Clock::now() > state_->claim_deadline) {
    state_->fail("no decode worker asked for it in time");
  }
  return state_->phase;
}

std::string Transfer::error() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->error;
}

void Transfer::set_pages(std::vector<PageId> pages) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->ended()) return;
  try {
    check_pages(*state_->pool, state_->manifest, pages);
    state_->pages = std::move(pages);
  } catch (const TransferError& error) {
    state_->fail(error.what());
  }
}

void Transfer::mark_ready(std::size_t tokens) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->pages.empty() || tokens > state_->manifest.token_count) {
    state_->fail(std::to_string(tokens) + " tokens were marked ready that have no pages");
  }
  state_->ready_tokens = tokens;
  state_->wake_link();
}

void Transfer::seal(std::string metadata) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->ready_tokens != state_->manifest.token_count) {
    state_->fail("it was sealed with " + std::to_string(state_->ready_tokens) + " of " +
                 std::to_string(state_->manifest.token_count) + " tokens ready");
  }
  state_->metadata = std::move(metadata);
  state_->wake_link();
}

std::string Transfer::metadata() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->metadata.value_or("");
}

}  // namespace baton::kv
