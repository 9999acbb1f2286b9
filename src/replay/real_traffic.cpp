#include "baton/replay/real_traffic.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>

#include "baton/routing/block_hash.h"

namespace baton::replay {

std::vector<std::uint64_t> coarsen(std::span<const std::uint64_t> hashes, std::size_t from,
                                   std::size_t to) {
  std::vector<std::uint64_t> blocks;
  blocks.reserve(hashes.size() * from / to);
  for (std::size_t end = to; end <= hashes.size() * from; end += to)
    blocks.push_back(hashes[(end - 1) / from]);
  return blocks;
}

struct RealTraffic::State {
  std::size_t block_size;
  boost::unordered_flat_set<std::uint64_t> seen;
  std::uint64_t requests = 0;
  // Of those that did not fail.
  std::size_t replies = 0;
  std::size_t output_tokens = 0;
};

RealTraffic::RealTraffic(std::size_t block_size) : state_(std::make_unique<State>(block_size)) {}
RealTraffic::~RealTraffic() = default;

RealTraffic::Added RealTraffic::add(Request request) {
  State& state = *state_;
  Turn turn{.prompt_tokens = request.prompt_tokens,
            .output_tokens = request.output_tokens,
            .blocks = std::move(request.blocks)};
  ++state.requests;
  if (!request.failed) {
    ++state.replies;
    state.output_tokens += turn.output_tokens;
  } else if (state.replies > 0) {
    // A fleet that had served it would have decoded a whole reply.
    turn.output_tokens = std::max(turn.output_tokens, state.output_tokens / state.replies);
  }

  const std::size_t reusable = (turn.prompt_tokens - 1) / state.block_size;
  const std::size_t hit = std::min(request.cached_tokens / state.block_size, reusable);
  // A prompt that was not hashed gets blocks of its own for the hit that it had.
  while (turn.blocks.size() < hit)
    turn.blocks.push_back(routing::chain_hash(state.requests, turn.blocks.size()));

  const auto first_new = std::ranges::partition_point(
      turn.blocks, [&](std::uint64_t block) { return state.seen.contains(block); });
  const auto known = static_cast<std::size_t>(first_new - turn.blocks.begin());
  state.seen.insert(first_new, turn.blocks.end());
  if (hit > known) turn.given = {known, hit};
  return {std::move(turn), std::max(hit, std::min(known, reusable)) * state.block_size};
}

}  // namespace baton::replay
