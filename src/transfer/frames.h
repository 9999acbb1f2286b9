#pragma once

#include "rows.h"

// How rows are cut into frames, each of which fits a staging slot. frame_job.h has their format.
namespace baton::kv {

// The room that a frame's stamp takes.
inline constexpr std::uint64_t kStampBytes = 128;

// Some rows of some slices.
struct Frame {
  std::size_t first_slice = 0;
  std::size_t slice_count = 0;
  RowRange rows;
  std::uint64_t bytes = 0;
};

// The room that a slice takes in a frame.
std::uint64_t padded_bytes(const Strip& strip, std::uint64_t rows);

// Both sides get the same frames, since only the strips' sizes count. Where a slot has room for it,
// a frame is a multiple of `page_rows`. Throws a TransferError if one row does not fit.
std::vector<Frame> cut_frames(std::span<const Strip> strips, RowRange rows, std::uint64_t page_rows,
                              std::uint64_t slot_bytes);

}  // namespace baton::kv
