#include "recent_prompts.h"

#include <algorithm>

namespace baton::routing {
namespace {

constexpr auto kLifetime = std::chrono::seconds(2);
constexpr std::size_t kMaxEntries = 32;

// Chains that differ once differ from there on, so a binary search finds the place.
std::size_t common_prefix(std::span<const BlockHash> a, std::span<const BlockHash> b) {
  a = a.first(std::min(a.size(), b.size()));
  const auto agrees = [&](const BlockHash& hash) { return hash == b[&hash - a.data()]; };
  return std::ranges::partition_point(a, agrees) - a.begin();
}

}  // namespace

void RecentPrompts::add(std::shared_ptr<const PromptBlocks> prompt, TimePoint now) {
  if (entries_.size() == kMaxEntries) entries_.pop_front();
  entries_.push_back({std::move(prompt), now});
}

std::size_t RecentPrompts::match(std::span<const BlockHash> prompt, std::size_t block_size,
                                 TimePoint now) {
  while (!entries_.empty() && now - entries_.front().sent > kLifetime) entries_.pop_front();
  std::size_t blocks = 0;
  for (const Entry& entry : entries_) {
    blocks = std::max(blocks, common_prefix(prompt, entry.prompt->hashes(block_size)));
  }
  return blocks;
}

}  // namespace baton::routing
