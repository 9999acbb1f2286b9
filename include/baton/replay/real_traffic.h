#pragma once

#include <memory>
#include <span>
#include <vector>

#include "baton/replay/trace.h"

// Makes turns of requests that a real fleet has served. Their blocks are chained hashes, so each
// stands for its whole prefix.
namespace baton::replay {

// Of the hashes of blocks of `from` tokens, those that stand for blocks of `to`, which is no less.
std::vector<std::uint64_t> coarsen(std::span<const std::uint64_t> hashes, std::size_t from,
                                   std::size_t to);

// Collects requests in the order of their arrival.
class RealTraffic {
 public:
  struct Request {
    std::size_t prompt_tokens = 0;
    std::size_t output_tokens = 0;
    bool failed = false;
    std::size_t cached_tokens = 0;
    std::vector<std::uint64_t> blocks;  // none if its prompt was not hashed
  };

  explicit RealTraffic(std::size_t block_size);
  ~RealTraffic();

  struct Added {
    Turn turn;
    std::size_t best_hit = 0;  // in tokens, if no cache ever lost anything
  };
  Added add(Request request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::replay
