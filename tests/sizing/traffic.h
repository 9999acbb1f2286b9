#pragma once

#include <numeric>
#include <random>

#include "baton/replay/trace.h"
#include "baton/sizing/advice.h"

namespace baton::sizing {

inline constexpr std::size_t kTestBlock = 512;

inline std::vector<std::uint64_t> block_ids(std::uint64_t owner, std::size_t count) {
  std::vector<std::uint64_t> ids(count);
  std::iota(ids.begin(), ids.end(), owner << 20);
  return ids;
}

// Its first blocks are those of every other request of its owner.
inline Served request_of(std::uint64_t owner, std::size_t blocks, TimePoint arrival) {
  return {.arrival = arrival,
          .end = arrival,
          .prompt = std::make_shared<routing::PromptBlocks>(blocks * kTestBlock + 1, kTestBlock,
                                                            block_ids(owner, blocks)),
          .output_tokens = 50};
}

// Cold prompts that take a rank 0.74 s each, at random times. Each rate holds for `seconds`.
inline replay::Trace cold_trace(const std::vector<double>& rates, double seconds) {
  replay::Trace trace{.block_size = kTestBlock};
  std::mt19937_64 random(1);
  for (double time = 0; time < seconds * static_cast<double>(rates.size());) {
    trace.conversations.emplace_back().turns.push_back(
        {time, 16 * kTestBlock + 1, 100, block_ids(trace.conversations.size(), 16)});
    time += std::exponential_distribution(rates[static_cast<std::size_t>(time / seconds)])(random);
  }
  return trace;
}

}  // namespace baton::sizing
