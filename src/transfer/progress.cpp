#include "progress.h"

#include <algorithm>
#include <utility>

namespace baton::kv {

std::uint64_t Progress::least() const {
  return next_.empty() ? end_ : std::ranges::min(next_);
}

std::optional<Chunk> Progress::next(const ReadyRows& ready, std::uint64_t max_rows) const {
  const auto limit = [&](std::size_t slice) {
    return slice < ready.early_slices ? std::max(ready.rows, ready.early_rows) : ready.rows;
  };
  // Those that are furthest behind go first, so that the slices come level again.
  std::optional<std::size_t> first;
  for (std::size_t slice = 0; slice < next_.size(); ++slice) {
    if (next_[slice] < limit(slice) && (!first || next_[slice] < next_[*first])) first = slice;
  }
  if (!first) return std::nullopt;
  const std::uint64_t begin = next_[*first];
  Chunk chunk{*first, 0, {begin, begin + max_rows}};
  for (std::size_t slice = *first;
       slice < next_.size() && next_[slice] == begin && limit(slice) > begin; ++slice) {
    chunk.rows.end = std::min(chunk.rows.end, limit(slice));
    ++chunk.slice_count;
  }
  return chunk;
}

void Progress::advance(const Chunk& chunk, std::uint64_t max_rows) {
  const auto [begin, end] = chunk.rows;
  if (chunk.first_slice >= next_.size() || chunk.slice_count == 0 ||
      chunk.slice_count > next_.size() - chunk.first_slice || end <= begin || end > end_ ||
      end - begin > max_rows ||
      std::cmp_not_equal(std::ranges::count(chunk.of(next_), begin), chunk.slice_count)) {
    throw TransferError("the peer sent rows that are not the next ones in the plan");
  }
  std::ranges::fill(std::span(next_).subspan(chunk.first_slice, chunk.slice_count), end);
}

}  // namespace baton::kv
