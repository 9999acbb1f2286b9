#include "expected_prompts.h"

#include <algorithm>
#include <bit>

namespace baton::routing {
namespace {

constexpr auto kEventDelay = std::chrono::seconds(2);
constexpr std::size_t kEntriesPerBlock = 8;

}  // namespace

void ExpectedPrompts::add(RequestId request, Entry entry) {
  remove(request);
  const auto hashes = entry.prompt->hashes(entry.block_size);
  if (hashes.empty()) return;
  Kept& added = entries_[request];
  added.entry = std::move(entry);
  for (std::size_t blocks = 1; blocks <= hashes.size(); blocks *= 2) {
    auto& latest = by_sampled_block_[added.samples.emplace_back(hashes[blocks - 1])];
    if (latest.size() == kEntriesPerBlock) latest.erase(latest.begin());
    latest.push_back(&added.entry);
  }
}

void ExpectedPrompts::remove(RequestId request) {
  const auto found = entries_.find(request);
  if (found == entries_.end()) return;
  const auto& [entry, samples] = found->second;
  for (const BlockHash sample : samples) {
    const auto sampled = by_sampled_block_.find(sample);
    if (sampled == by_sampled_block_.end()) continue;
    auto& latest = sampled->second;
    latest.erase(std::remove(latest.begin(), latest.end(), &entry), latest.end());
    if (latest.empty()) by_sampled_block_.erase(sampled);
  }
  entries_.erase(found);
}

void ExpectedPrompts::retire(RequestId request, TimePoint now) {
  retired_.emplace_back(now + kEventDelay, request);
}

void ExpectedPrompts::forget(TargetId target) {
  std::vector<RequestId> requests;
  for (const auto& [request, kept] : entries_) {
    if (kept.entry.target == target) requests.push_back(request);
  }
  for (const RequestId request : requests) remove(request);
}

void ExpectedPrompts::expire(TimePoint now) {
  for (; !retired_.empty() && retired_.front().first < now; retired_.pop_front())
    remove(retired_.front().second);
}

ExpectedPrompts::Matches ExpectedPrompts::closest(std::span<const BlockHash> prompt) const {
  Matches matches;
  for (std::size_t blocks = std::bit_floor(prompt.size());
       blocks > 0 && matches.size() < kEntriesPerBlock / 2; blocks /= 2) {
    const auto sampled = by_sampled_block_.find(prompt[blocks - 1]);
    if (sampled == by_sampled_block_.end()) continue;
    for (const Entry* entry : sampled->second) {
      if (std::ranges::count(matches, entry, &Match::entry) == 0)
        matches.push_back({entry, common_blocks(prompt, entry->prompt->hashes(entry->block_size))});
    }
  }
  return matches;
}

}  // namespace baton::routing
