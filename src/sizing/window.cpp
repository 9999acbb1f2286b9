#include "window.h"

namespace baton::sizing {
namespace {

// Blocks are joined until a prompt of the mean length has no more than this many. A hit is then
// short by under 1 % of such a prompt on average, and a replay's cost does not grow with the
// prompts.
constexpr std::size_t kMostBlocksPerPrompt = 128;
// The first few requests say little about the mean, and joining cannot be undone.
constexpr std::size_t kLeastRequestsForMean = 32;

}  // namespace

void Window::add(const Served& request) {
  const routing::PromptBlocks& prompt = *request.prompt;
  if (prompt.tokens() == 0) return;
  const std::size_t mean_tokens =
      (tokens_ + prompt.tokens()) / std::max(entries_.size() + 1, kLeastRequestsForMean);
  Entry entry{request, prompt.tokens(), prompt.smallest_block_size()};
  entry.served.prompt.reset();
  if (const std::size_t hashed_at = entry.block_size; hashed_at > 0) {
    while (mean_tokens / entry.block_size > kMostBlocksPerPrompt) entry.block_size *= 2;
    entry.blocks = replay::coarsen(prompt.hashes(hashed_at), hashed_at, entry.block_size);
  }

  // After a lull, rates count from the first request that ended it.
  if (entries_.empty()) has_dropped_ = false;
  if (entries_.empty() || (!has_dropped_ && request.arrival < since_)) since_ = request.arrival;
  entries_.push_back(std::move(entry));
  blocks_ += entries_.back().blocks.size();
  tokens_ += prompt.tokens();
  while (entries_.size() > kMaxRequests || blocks_ > kMaxBlocks) drop_oldest();
}

void Window::expire(TimePoint now) {
  while (!entries_.empty() && entries_.front().served.end < now - kSpan) drop_oldest();
}

void Window::drop_oldest() {
  const Entry& oldest = entries_.front();
  since_ = std::max(since_, oldest.served.end);
  has_dropped_ = true;
  blocks_ -= oldest.blocks.size();
  tokens_ -= oldest.prompt_tokens;
  entries_.pop_front();
}

}  // namespace baton::sizing
