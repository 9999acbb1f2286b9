#include "handle_table.h"

#include <utility>

namespace baton::routing::trie {

// A count that has overflowed stays as it is, which only makes some searches longer.
void HandleTable::Bucket::count_passer(EngineHandle handle, int change) {
  std::uint8_t& count = passed_by[class_of(handle)];
  if (count < UINT8_MAX) count += change;
}

HandleTable::Block& HandleTable::insert(EngineHandle handle, Place place) {
  if (size_ >= buckets_.size() * kSlots * 5 / 6) resize(2 * buckets_.size());
  ++size_;
  return put({handle, place.run, place.offset});
}

HandleTable::Block& HandleTable::put(const Block& block) {
  std::size_t at = home_of(block.handle);
  for (; buckets_[at].used() == kAllSlots; at = next(at))
    buckets_[at].count_passer(block.handle, 1);
  Bucket& bucket = buckets_[at];
  const std::size_t slot = first_of(~bucket.used() & kAllSlots);
  bucket.tags |= tag_of(block.handle) << 8 * slot;
  return bucket.blocks[slot] = block;
}

// It undoes all that `put` did, so a table that churns for weeks gathers no tombstones.
void HandleTable::erase(const Block& block) {
  const auto holds_it = [&](const Bucket& bucket) {
    return std::less_equal()(&bucket.blocks.front(), &block) &&
           std::less_equal()(&block, &bucket.blocks.back());
  };
  std::size_t at = home_of(block.handle);
  for (; !holds_it(buckets_[at]); at = next(at)) buckets_[at].count_passer(block.handle, -1);
  Bucket& bucket = buckets_[at];
  bucket.tags &= ~(std::uint64_t{0xff} << 8 * (&block - bucket.blocks.data()));
  --size_;
}

void HandleTable::shrink_if_sparse() {
  if (buckets_.size() > 1 && size_ < buckets_.size() * kSlots / 4)
    resize(std::bit_ceil(2 * size_ / kSlots + 1));
}

void HandleTable::resize(std::size_t buckets) {
  HandleTable resized;
  resized.buckets_ = std::vector<Bucket>(buckets);
  for_each([&](const Block& block) { resized.put(block); });
  buckets_ = std::move(resized.buckets_);
}

}  // namespace baton::routing::trie
