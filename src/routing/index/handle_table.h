#pragma once

#include <array>
#include <bit>
#include <functional>

#include "baton/routing/kv_event.h"

#include "runs.h"

namespace baton::routing::trie {

// The blocks of one cache, by the engine's handles. These tables are most of the index's memory,
// and waiting for them is most of an event's time. Boost's cannot fetch ahead, so this one is our
// own.
//
// A bucket's slots are searched all at once, by a byte of each handle's hash. Probing slot by slot
// would mispredict a branch for nearly every block. Adding or shrinking invalidates pointers.
class HandleTable {
 public:
  struct Block {
    EngineHandle handle = 0;
    RunId run = kNoRun;
    std::uint16_t offset = 0;
    std::array<bool, 2> in_tier{};

    Place place() const { return {run, offset}; }
  };

  std::size_t size() const { return size_; }

  template <class Use>
  void for_each(Use use) const {
    for (const Bucket& bucket : buckets_) {
      for (Slots used = bucket.used(); used != 0; used &= used - 1)
        use(bucket.blocks[first_of(used)]);
    }
  }

  // Brings the buckets of a few dozen handles into the CPU's cache, all at once.
  template <class Items, class HandleOf = std::identity>
  void fetch(const Items& items, HandleOf handle_of = {}) const {
    for (const auto& item : items) buckets_[home_of(std::invoke(handle_of, item))].prefetch();
    for (const auto& item : items) {
      const EngineHandle handle = std::invoke(handle_of, item);
      const std::size_t home = home_of(handle);
      buckets_[wrap(home + (buckets_[home].is_passed_by(handle) ? 1 : 0))].prefetch();
    }
  }

  Block* find(EngineHandle handle) {
    // Every bucket may have been passed by some block.
    for (std::size_t at = home_of(handle), left = buckets_.size(); left > 0;
         --left, at = next(at)) {
      Bucket& bucket = buckets_[at];
      for (Slots alike = bucket.tagged(tag_of(handle)); alike != 0; alike &= alike - 1) {
        Block& block = bucket.blocks[first_of(alike)];
        if (block.handle == handle) return &block;
      }
      if (!bucket.is_passed_by(handle)) break;
    }
    return nullptr;
  }

  // The handle must be new.
  Block& insert(EngineHandle handle, Place place);
  void erase(const Block& block);
  void shrink_if_sparse();

 private:
  // The top bit of byte i stands for slot i.
  using Slots = std::uint64_t;

  static constexpr std::size_t kSlots = 7;
  static constexpr std::size_t kClasses = 8;
  static constexpr std::uint64_t kEachByte = 0x01'01'01'01'01'01'01;
  static constexpr Slots kAllSlots = 0x80 * kEachByte;

  struct alignas(128) Bucket {
    void prefetch() const {
      __builtin_prefetch(&tags);
      __builtin_prefetch(&passed_by);
    }
    bool is_passed_by(EngineHandle handle) const { return passed_by[class_of(handle)] > 0; }
    void count_passer(EngineHandle handle, int change);
    Slots used() const { return tags & kAllSlots; }
    Slots tagged(std::uint64_t tag) const {
      // Adding carries into the top bit of each byte whose lower bits differ.
      constexpr std::uint64_t kLowBits = 0x7f * kEachByte;
      return ~(((tags ^ tag * kEachByte) & kLowBits) + kLowBits) & used();
    }

    std::uint64_t tags = 0;  // a byte for each slot, which is 0 if that is free
    std::array<Block, kSlots> blocks;
    // How many blocks of each class found it full, and lie in later buckets.
    std::array<std::uint8_t, kClasses> passed_by{};
  };

  static std::size_t first_of(Slots slots) { return std::countr_zero(slots) / 8; }
  // Handles may be small consecutive numbers, so they are mixed.
  static std::uint64_t hash_of(EngineHandle handle) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return (handle ^ handle >> 32U) * kGoldenRatio;
  }
  static std::uint64_t tag_of(EngineHandle handle) { return hash_of(handle) >> 57U | 0x80U; }
  static std::size_t class_of(EngineHandle handle) { return tag_of(handle) % kClasses; }
  std::size_t wrap(std::size_t at) const { return at & (buckets_.size() - 1); }
  std::size_t home_of(EngineHandle handle) const { return wrap(hash_of(handle) >> 32U); }
  std::size_t next(std::size_t at) const { return wrap(at + 1); }

  Block& put(const Block& block);
  void resize(std::size_t buckets);

  std::vector<Bucket> buckets_ = std::vector<Bucket>(1);  // a power of two
  std::size_t size_ = 0;
};

}  // namespace baton::routing::trie
