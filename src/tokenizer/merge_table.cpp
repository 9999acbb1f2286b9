#include "merge_table.h"

#include <bit>

#include "baton/base/error.h"

namespace baton::tokenizer {

MergeTable::MergeTable(std::span<const Merge> merges)
    : slots_(std::bit_ceil(2 * merges.size() + 1), kEmptySlot) {
  for (const Merge& merge : merges) {
    if (merge.rank >= kNoRank) throw_invalid("there are more than {} merges", kNoRank);
    const std::uint64_t pair = pair_of(merge.left, merge.right);
    slots_[slot_of(pair)] = pair << kRankBits | merge.rank;
    if (merge.rank >= results_.size()) results_.resize(merge.rank + 1);
    results_[merge.rank] = merge.result;
  }
}

}  // namespace baton::tokenizer
