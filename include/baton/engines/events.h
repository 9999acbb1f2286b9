#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "baton/base/error.h"
#include "baton/routing/kv_event.h"

namespace baton::engines {

// The size of the blocks that we index. Small pages are grouped, or hashing a prompt and looking it
// up would take a step for each token.
constexpr std::size_t block_size_for(std::size_t page_size) {
  constexpr std::size_t kSmallest = 16;
  return (kSmallest + page_size - 1) / page_size * page_size;
}

struct EventBatch {
  std::size_t rank = 0;  // PublishedEvents leaves it to its caller
  std::vector<routing::KvEvent> events;
  std::size_t unreadable = 0;  // events that were skipped as unknown or malformed
  std::size_t missed = 0;      // events that the engine dropped
  std::size_t misfits = 0;     // the unreadable ones that store pages of an unexpected size
};

// Decodes the msgpack batches that one rank publishes over ZeroMQ, from any of the engines.
class PublishedEvents {
 public:
  // vLLM announces and removes each copy of a block, so its copies must be counted.
  explicit PublishedEvents(std::size_t page_size, bool counts_copies = false);
  PublishedEvents& operator=(PublishedEvents&&) noexcept;
  ~PublishedEvents();

  Result<EventBatch> read(std::string_view payload);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Decodes the answers of an engine that is asked for its events, which hold those of all its ranks.
class PolledEvents {
 public:
  virtual ~PolledEvents() = default;

  // One batch for each rank that had events.
  virtual Result<std::vector<EventBatch>> read(std::string_view body) = 0;
};

}  // namespace baton::engines
