#include "handle_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace baton::routing::trie {

HandleTable::Block& HandleTable::insert(EngineHandle handle, Place place) {
  if (++size_ > slots_.size() / 4 * 3) resize(2 * slots_.size());
  return slot_for(handle) = {handle, place.run, place.offset};
}

// Later blocks move back into the gap, so a table that churns for weeks gathers no tombstones.
void HandleTable::erase(Block& block) {
  auto gap = static_cast<std::size_t>(&block - slots_.data());
  for (std::size_t slot = wrap(gap + 1); !slots_[slot].is_free(); slot = wrap(slot + 1)) {
    const bool probed_past_gap = wrap(slot - home_of(slots_[slot].handle)) >= wrap(slot - gap);
    if (probed_past_gap) slots_[std::exchange(gap, slot)] = slots_[slot];
  }
  slots_[gap] = {};
  --size_;
}

void HandleTable::shrink_if_sparse() {
  if (slots_.size() > kFewestSlots && size_ < slots_.size() / 4)
    resize(std::max(kFewestSlots, std::bit_ceil(2 * size_)));
}

void HandleTable::resize(std::size_t slots) {
  for (const Block& block : std::exchange(slots_, std::vector<Block>(slots))) {
    if (!block.is_free()) slot_for(block.handle) = block;
  }
}

}  // namespace baton::routing::trie
