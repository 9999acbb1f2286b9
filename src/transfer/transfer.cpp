#include "checks.h"
#include "transfer_state.h"

namespace baton::kv {
namespace {

// Runs one of the sender's steps. What it throws fails the transfer.
template <class Step>
void take_step(TransferState& state, Step step) {
  const std::scoped_lock lock(state.mutex);
  if (state.ended()) return;
  try {
    if (!state.pool) throw TransferError("a receiver's transfer was used as an offer");
    step();
    state.wake_links();
  } catch (const TransferError& error) {
    state.fail(error.what());
  }
}

void check_ready_tokens(const TransferState& state, std::uint64_t tokens) {
  if (tokens > 0 && !state.pages) throw TransferError("tokens were ready before their pages");
  require_within("the count of ready tokens", tokens, state.ready_tokens,
                 state.manifest.token_count);
}

}  // namespace

Transfer::~Transfer() {
  if (!state_) return;
  cancel();
  std::unique_lock lock(state_->mutex);
  state_->unpinned.wait(lock, [this] { return state_->released(); });
}

Phase Transfer::phase() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->phase;
}

std::string Transfer::error() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->error;
}

const char* Transfer::transport() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->transport;
}

std::string Transfer::passed_over() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->passed_over;
}

bool Transfer::released(std::chrono::milliseconds wait) const {
  std::unique_lock lock(state_->mutex);
  return state_->unpinned.wait_for(lock, wait, [this] { return state_->released(); });
}

void Transfer::cancel(const std::string& reason) {
  fail_transfer(*state_, reason);
}

void Transfer::set_pages(std::vector<PageId> pages) {
  take_step(*state_, [&] {
    if (state_->pages) throw TransferError("its pages were set twice");
    check_pages(state_->pool->layout(), state_->manifest, pages);
    state_->pages = std::make_shared<std::vector<PageId>>(std::move(pages));
  });
}

void Transfer::mark_ready(std::uint64_t tokens) {
  take_step(*state_, [&] {
    check_ready_tokens(*state_, tokens);
    state_->ready_tokens = tokens;
  });
}

void Transfer::mark_layers_ready(std::uint64_t tokens, std::uint64_t layers) {
  take_step(*state_, [&] {
    check_ready_tokens(*state_, tokens);
    state_->early_tokens = tokens;
    state_->early_layers = layers;
  });
}

void Transfer::seal(std::string metadata) {
  take_step(*state_, [&] {
    if (state_->metadata) throw TransferError("it was sealed twice");
    if (state_->ready_tokens != state_->manifest.token_count) {
      throw TransferError("it was sealed with " + std::to_string(state_->ready_tokens) + " of " +
                          std::to_string(state_->manifest.token_count) + " tokens ready");
    }
    require_within("the size of the metadata", metadata.size(), 0, kMaxMetadataBytes);
    state_->metadata = std::move(metadata);
  });
}

std::string Transfer::metadata() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->phase == Phase::succeeded ? state_->metadata.value_or("") : "";
}

}  // namespace baton::kv
