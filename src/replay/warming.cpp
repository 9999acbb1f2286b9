#include "warming.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_map.hpp>

namespace baton::replay {

// It goes back from the newest prompt until the caches are full, so a prompt that a later turn
// contains, or that would be evicted anyway, costs next to nothing.
void warm_caches(const Trace& trace, std::span<Rank* const> ranks) {
  if (ranks.empty()) return;
  const std::size_t capacity = ranks[0]->cache_tokens() / trace.block_size;
  std::vector<std::size_t> used(ranks.size());
  boost::unordered_flat_map<std::uint64_t, std::size_t> holders;  // the first rank to get a block
  std::vector<std::pair<Rank*, std::span<const std::uint64_t>>> placed;

  for (std::size_t i = trace.earlier_prompts.size(); i-- > 0;) {
    const std::span<const std::uint64_t> blocks = trace.earlier_prompts[i];
    const auto first_new = std::ranges::partition_point(
        blocks, [&](std::uint64_t block) { return holders.contains(block); });
    if (first_new == blocks.end()) continue;
    auto rank = static_cast<std::size_t>(std::ranges::min_element(used) - used.begin());
    if (used[rank] >= capacity) break;

    const auto known = static_cast<std::size_t>(first_new - blocks.begin());
    // A system prompt can be most of every prompt, and must not draw them all to one rank.
    const bool follows_prefix =
        2 * known > blocks.size() && used[holders.at(blocks[known - 1])] <= used[rank] + 2 * known;
    if (follows_prefix) rank = holders.at(blocks[known - 1]);
    const bool holds_prefix = known > 0 && (follows_prefix || used[rank] > 0);
    used[rank] += blocks.size() - (holds_prefix ? known : 0);
    for (const std::uint64_t block : blocks.subspan(known)) holders.emplace(block, rank);
    placed.emplace_back(ranks[rank], blocks);
  }
  for (std::size_t i = placed.size(); i-- > 0;) placed[i].first->cache(placed[i].second);
}

void give_blocks(const Rank::Prompt& prompt, std::size_t block_size, std::span<Rank* const> ranks) {
  const auto [begin, end] = prompt.turn.given;
  const std::uint64_t first = routing::chain_hash(prompt.id, 0) >> 1;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    Rank& rank = *ranks[(first + i) % ranks.size()];
    if (rank.hit(prompt) >= begin * block_size)
      return rank.cache(std::span(prompt.turn.blocks).first(end));
  }
}

}  // namespace baton::replay
