#pragma once

#include "gpu/launches.h"
#include "group.h"

namespace baton::kv::test {

// One prompt between two shapes.
struct Case {
  Shape from;
  Shape to;
  std::uint64_t tokens = 0;
  std::uint64_t first_token = 0;

  std::string describe() const;
};

// Gives both pools room for the prompt and a little more.
Case with_pools(Case plain);

// Every layout, with token counts around a page's end, and `random` more with any parallel sizes,
// page sizes and prefix.
std::vector<Case> sweep(std::size_t random);

// DeepSeek V3.2, from TP 8 x PP 2 to one rank of a DP-attention group.
Case reported_crash(std::uint64_t layers, std::uint64_t tokens = 131'000);

// The frames of one Data, and the launches that move them.
struct BurstMove {
  std::vector<Frame> frames;
  Launches gather;
  Launches scatter;
  // The two sides of the copy from pool to pool.
  Launches from;
  Launches to;
};

// Plans a whole transfer as the GPU path does, for those who run its kernels without a link.
std::vector<BurstMove> plan_bursts(const Group& from, const Prompt& source, const Group& to,
                                   const Prompt& target, std::uint64_t slot_bytes,
                                   std::uint64_t max_blocks);

}  // namespace baton::kv::test
