#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/routing/decision.h"

namespace baton::routing {

// A place that a request can be sent to: a rank, or a whole worker whose engine picks the rank
// itself, and which then counts as its best rank. They are numbered densely from 0.
using TargetId = std::uint32_t;

// Prompts that are on their way to a rank, or were computed so lately that their events may be on
// their way to us. Without them, requests that share a prefix and come together would scatter.
class ExpectedPrompts {
 public:
  struct Entry {
    std::shared_ptr<const PromptBlocks> prompt;
    std::size_t block_size = 0;
    TargetId target = 0;
    std::optional<double> line_key;  // while it still waits in the router
  };

  void add(RequestId request, Entry entry);
  void remove(RequestId request);
  // It has been computed. It is removed once its events are overdue.
  void retire(RequestId request, TimePoint now);
  void forget(TargetId target);
  void expire(TimePoint now);

  struct Match {
    const Entry* entry;
    std::size_t blocks;
  };
  using Matches = boost::container::small_vector<Match, 8>;

  // Only the closest few, so the cost does not grow with the requests in flight.
  Matches closest(std::span<const BlockHash> prompt) const;

 private:
  struct Kept {
    Entry entry;
    // Its keys in `by_sampled_block_`. The prompt has left the CPU's caches when they are needed.
    boost::container::small_vector<BlockHash, 14> samples;
  };

  std::unordered_map<RequestId, Kept> entries_;
  // By the hash of their 1st, 2nd, 4th, 8th... block, the latest entries that have it.
  boost::unordered_flat_map<BlockHash, boost::container::small_vector<const Entry*, 2>>
      by_sampled_block_;
  std::deque<std::pair<TimePoint, RequestId>> retired_;
};

}  // namespace baton::routing
