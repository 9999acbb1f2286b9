#pragma once

#include <deque>

#include "baton/replay/real_traffic.h"
#include "baton/sizing/advice.h"

namespace baton::sizing {

// The requests that have ended lately, in bounded memory.
class Window {
 public:
  static constexpr auto kSpan = std::chrono::minutes(30);
  static constexpr std::size_t kMaxRequests = 40'000;
  static constexpr std::size_t kMaxBlocks = std::size_t{1} << 22;

  struct Entry {
    Served served;  // without its prompt
    std::size_t prompt_tokens = 0;
    std::size_t block_size = 0;  // 0 if it was not hashed
    std::vector<routing::BlockHash> blocks;
  };

  void add(const Served& request);
  void expire(TimePoint now);

  // In the order in which they ended.
  const std::deque<Entry>& entries() const { return entries_; }
  // It has lost no request that arrived since then.
  TimePoint since() const { return since_; }

 private:
  void drop_oldest();

  std::deque<Entry> entries_;
  TimePoint since_;
  bool has_dropped_ = false;
  std::size_t blocks_ = 0;
  std::size_t tokens_ = 0;
};

}  // namespace baton::sizing
