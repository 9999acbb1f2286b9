#pragma once

#include <array>

#include "baton/routing/kv_event.h"

#include "runs.h"

namespace baton::routing::trie {

// The blocks of one cache, by the engine's handles. These tables are most of the index's memory,
// and waiting for them is most of an event's time. Boost's cannot prefetch, so this one is our own,
// with linear probing. Any change invalidates pointers to its blocks.
class HandleTable {
 public:
  struct Block {
    EngineHandle handle = 0;
    RunId run = kNoRun;  // none in a free slot
    std::uint16_t offset = 0;
    std::array<bool, 2> in_tier{};

    Place place() const { return {run, offset}; }
    bool is_free() const { return run == kNoRun; }
  };

  std::size_t size() const { return size_; }
  // Including the free ones.
  std::span<const Block> slots() const { return slots_; }

  void prefetch(EngineHandle handle) const {
    const std::size_t slot = home_of(handle);
    __builtin_prefetch(&slots_[slot]);
    __builtin_prefetch(&slots_[wrap(slot + kSlotsPerCacheLine)]);
  }

  Block* find(EngineHandle handle) {
    Block& block = slot_for(handle);
    return block.is_free() ? nullptr : &block;
  }

  // The handle must be new.
  Block& insert(EngineHandle handle, Place place);
  void erase(Block& block);
  void shrink_if_sparse();

 private:
  static constexpr std::size_t kSlotsPerCacheLine = 64 / sizeof(Block);
  static constexpr std::size_t kFewestSlots = 8;

  std::size_t wrap(std::size_t slot) const { return slot & (slots_.size() - 1); }

  // Handles may be small consecutive numbers, so they are mixed.
  std::size_t home_of(EngineHandle handle) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return wrap((handle ^ handle >> 32U) * kGoldenRatio >> 32U);
  }

  Block& slot_for(EngineHandle handle) {
    std::size_t slot = home_of(handle);
    while (!slots_[slot].is_free() && slots_[slot].handle != handle) slot = wrap(slot + 1);
    return slots_[slot];
  }

  void resize(std::size_t slots);

  std::vector<Block> slots_ = std::vector<Block>(kFewestSlots);  // a power of two
  std::size_t size_ = 0;
};

}  // namespace baton::routing::trie
