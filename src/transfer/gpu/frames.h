#pragma once

#include "frame_job.h"
#include "rows.h"

// How rows are cut into frames, and what the kernels are told of each. No CUDA is needed here.
namespace baton::kv {

// Some rows of some slices.
struct Frame {
  std::size_t first_slice = 0;
  std::size_t slice_count = 0;
  RowRange rows;
  std::uint64_t bytes = 0;
};

// Both sides get the same frames, since only the strips' sizes count. Where a slot has room for it,
// a frame is a multiple of `page_rows`. Throws a TransferError if one row does not fit.
std::vector<Frame> cut_frames(std::span<const Strip> strips, RowRange rows, std::uint64_t page_rows,
                              std::uint64_t slot_bytes);

// One launch of a kernel. The job still lacks its addresses and its stamp.
struct Launch {
  // `max_blocks` is 0 for no limit.
  Launch(std::span<const Strip> strips, const PageList& page_list, const Frame& frame,
         std::uint64_t max_blocks);

  kernels::FrameJob job{};
  std::vector<kernels::SliceJob> slices;
  std::span<const PageId> pages;
  std::uint32_t blocks = 1;
};

}  // namespace baton::kv
