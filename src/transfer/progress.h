#pragma once

#include <optional>

#include "rows.h"

namespace baton::kv {

// What one Data carries: the same rows of neighbouring slices.
struct Chunk {
  std::size_t first_slice = 0;
  std::size_t slice_count = 0;
  RowRange rows;

  // Its part of a list that has an item for each of the link's slices.
  template <class T>
  std::span<const T> of(const std::vector<T>& items) const {
    return std::span(items).subspan(first_slice, slice_count);
  }
};

// What is final on the sender: `rows` of all slices, and `early_rows` of the first `early_slices`.
struct ReadyRows {
  std::uint64_t rows = 0;
  std::uint64_t early_rows = 0;
  std::size_t early_slices = 0;
};

// How far each slice of a link has come. A slice's rows move in order, so no byte is written twice
// and none is left out.
class Progress {
 public:
  Progress(std::size_t slices, RowRange wanted) : next_(slices, wanted.begin), end_(wanted.end) {}

  // The rows before it have moved in every slice.
  std::uint64_t least() const;
  bool is_complete() const { return least() == end_; }

  // For the sender. Nothing if all that is ready has moved.
  std::optional<Chunk> next(const ReadyRows& ready, std::uint64_t max_rows) const;
  // Throws a TransferError unless the chunk's rows are the next of all its slices.
  void advance(const Chunk& chunk, std::uint64_t max_rows);

 private:
  std::vector<std::uint64_t> next_;
  std::uint64_t end_;
};

}  // namespace baton::kv
