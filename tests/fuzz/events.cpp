// KV events, which go into an index: a digit for the page size, and batches between lines of
// dashes.

#include "baton/engines/adapter.h"

#include "../support/index_events.h"
#include "fuzzer.h"
#include "routing/block_index.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  constexpr std::array<std::size_t, 4> kPageSizes{1, 4, 16, 1};
  const std::size_t choice = take_choice(input, kPageSizes.size());
  engines::PublishedEvents published(kPageSizes.at(choice), choice > 1);
  const auto polled = engines::Adapter::named("trtllm").make_event_reader(kPageSizes.at(choice));
  routing::BlockIndex index;
  index.reset(0, 8, /*guesses_checkpoints=*/choice == 3);
  const routing::PromptBlocks prompt(std::vector<TokenId>(100), "", std::vector<std::size_t>{16});
  routing::Overlap overlap;
  while (!input.empty()) {
    const std::string_view batch = take_part(input, "\n---\n");
    const auto batches = batch.starts_with('[')
                             ? value_or_throw(polled->read(batch))
                             : std::vector{value_or_throw(published.read(batch))};
    for (const engines::EventBatch& each : batches) routing::apply_events(index, 0, each.events);
    require(index.stats(0).blocks <= 8, "the index keeps to its bound");
    index.match(prompt.reusable(16), std::nullopt, overlap);
    require(overlap.on_gpu[0] <= overlap.in_any_tier[0], "the GPU is one of the tiers");
  }
}

}  // namespace baton::fuzz
